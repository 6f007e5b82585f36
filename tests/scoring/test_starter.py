"""What a site gets from the starter. The mail here is model-written, and is not among its lessons."""

import re

import numpy as np
import pytest

from mailguard.core.codes import SIGNALS
from mailguard.message.features.passages import BODY
from mailguard.message.features.tokens import Scan
from mailguard.scoring.blend import shipped_judge
from mailguard.scoring.layer import Layer
from mailguard.scoring.starter import FITTED, shipped_words
from starter.written import FOLDER, written_mail
from tests.support.command import json_lines, mailguard
from tests.support.mail import sample
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"


def mail(author, subject, body, headers="", to=ANN):
    head = f"From: {author}\nTo: {to}\nSubject: {subject}\nMessage-ID: <1@mta.example>\n{headers}"
    return f"{head}Content-Type: text/plain; charset=utf-8\n\n{body}\n".replace("\n", "\r\n").encode()


def fraud(sum_of_money="4.5 million", place="a bank in the capital"):
    return mail(
        "Mrs Orla Venn <orlavenn77@gmail.com>",
        "Your urgent reply is needed",
        f"Dear friend, my late husband left {sum_of_money} dollars in {place}. I wish to donate this fund to "
        "you for charity work. Kindly send your full name, country and phone number so that the transfer can "
        "begin. This transaction is confidential and risk free. God bless you.",
        "Reply-To: venn.orla@yahoo.com\n",
        "undisclosed-recipients:;",
    )


RESET = mail(
    "Quillo <no-reply@quillo.example>",
    "Reset your password",
    "We received a request to reset the password for your account. Click the link below to choose a new one. "
    "It expires in 30 minutes. If you did not request this, you can ignore this email.\n\n"
    "https://quillo.example/reset/5f2a",
)
NEWSLETTER = mail(
    "Tarn Books <news@tarnbooks.example>",
    "This month: new titles, events and a winter sale",
    "View this newsletter in your browser. In this issue: our picks of the month, an evening with three "
    "poets, and 20% off all travel guides this week. Read more on our blog. You are receiving this "
    "newsletter because you subscribed. Unsubscribe or manage your preferences.",
    "List-Unsubscribe: <https://tarnbooks.example/u/1>\n",
)
LETTER = mail(
    "Pia <pia@firm.example>", "Thursday", "Shall we go through the draft over lunch? I can bring it."
)


def phishing(number):
    return mail(
        f"Mail Administrator <admin@host{number}.example>",
        "Reset your password now",
        f"Dear user, your account is closing. Your password expires in {number + 2} "
        "hours. Click the link below to verify your email and keep your password, or your mailbox will be "
        f"deactivated.\n\nhttps://keep{number}.example/verify",
    )


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, filter={"quarantine_above": 0.9, "reject_above": 0.9})


@pytest.mark.parametrize("is_trained", [False, True])
def test_on_its_word_alone_spam_is_marked_but_not_held_or_refused(site, is_trained):
    decision = (site.trained() if is_trained else site).judge(fraud(), ANN)
    assert (decision.verdict, decision.action, decision.rule, decision.points) == (
        "spam",
        "deliver",
        "starter",
        5,
    )


@pytest.mark.parametrize(("raw", "category"), [(RESET, "notice"), (NEWSLETTER, "newsletter"), (LETTER, "")])
def test_good_mail_has_a_category_until_the_site_teaches_its_own(site, raw, category):
    decision = site.judge(raw)
    assert (decision.verdict, decision.category) == ("untrained", category)
    site.teach(*[("ham", sample("ham", n)) for n in range(3)], category="work")
    assert site.judge(raw).category == ""


@pytest.mark.parametrize("settings", [{"starter": False}, {"scorer": "graham"}, {"scorer": "multinomial"}])
def test_it_can_be_turned_off_and_the_classics_never_have_it(tmp_path, settings):
    site = Site(tmp_path, filter=settings)
    assert (site.judge(fraud()).verdict, site.judge(RESET).category) == ("untrained", "")


@pytest.mark.parametrize(
    ("author", "subject", "body"),
    [
        (
            "Mrs Ida Holm <idaholm52@gmail.com>",
            "Re: your quote",
            "Hello, the price for the fence is fine. Could you give me your bank details for the deposit?",
        ),
        (
            "Tom Reyl <tomreyl88@gmail.com>",
            "Invoice 0042",
            "Hello Ann,\nInvoice for translation, 3,200 words: EUR 384.00. Payment to the IBAN on it.",
        ),
    ],
)
def test_honest_mail_about_money_from_a_free_account_is_not_marked(site, author, subject, body):
    assert site.judge(mail(author, subject, body)).verdict == "untrained"


@pytest.mark.parametrize("name", SIGNALS)
def test_no_signal_marks_mail_by_itself(name):
    bags = Scan([[(BODY, b"zzqx")]]).bags()
    assert shipped_judge(True, 25)(Layer(), bags, [[name]])[0].score < 0.9


def test_a_site_that_was_taught_only_the_fakes_spares_the_real_thing(site):
    site.teach(*[("spam", phishing(n)) for n in range(60)], *[("ham", sample("ham", n)) for n in range(60)])
    assert site.judge(phishing(99)).action == "reject"
    assert site.judge(RESET).verdict != "spam"
    assert site.configure(filter={"starter": False}).judge(RESET).verdict == "spam"


@pytest.mark.parametrize("is_trained", [False, True])
@pytest.mark.parametrize("user", ["", ANN])
def test_one_lesson_outranks_it_for_like_mail_and_undo_is_exact(site, is_trained, user):
    similar = fraud("7.2 million", "a firm on the coast")
    before = (site.trained() if is_trained else site).judge(similar, ANN)
    site.teach(("ham", fraud()), user=user)
    assert "spam" not in (site.judge(fraud(), ANN).verdict, site.judge(similar, ANN).verdict)
    assert (site.judge(similar, BOB).verdict == "spam") == bool(user)
    site.forget(fraud(), user=user)
    assert site.judge(similar, ANN) == before


def test_good_mail_that_a_site_has_learned_does_not_silence_it(site):
    site.teach(*[("ham", sample("ham", n)) for n in range(100)], ("ham", RESET), ("ham", NEWSLETTER))
    assert site.judge(fraud()).rule == "starter"


def test_explain_tells_its_part_from_the_sites(site):
    [new] = json_lines("explain", "--top", 0, "--config", site.file, "-", stdin=fraud())
    assert all(clue["weight"] == clue["starter"] for clue in new["clues"])
    assert "signal reply-to-free-mail" in [term["name"] for term in new["terms"]]
    assert new["start"] + new["starter"] == pytest.approx(np.log(new["score"] / (1 - new["score"])), abs=1e-3)
    text = mailguard(
        "explain", "--config", site.trained().file, "-", stdin=sample("spam", 900)
    ).stdout.decode()
    of_starter, of_site = map(float, re.search(r"starter gave (\S+) of that, .* (\S+)\.", text).groups())
    assert of_site > abs(of_starter) > 0


def test_it_is_small_holds_only_numbers_and_is_mapped():
    assert sum(path.stat().st_size for path in FITTED.iterdir()) < 5_000_000
    words = shipped_words()
    assert (words.keys.dtype, words.rows.dtype) == (np.uint64, np.float32)
    assert isinstance(words.keys.base, np.memmap) and isinstance(words.rows.base, np.memmap)


@pytest.mark.slow
def test_no_language_or_header_of_the_written_mail_is_in_one_class_only():
    written = list(written_mail())
    assert len(written) == sum(path.read_text().count("\n=== ") + 1 for path in FOLDER.glob("*.txt"))
    languages, headers = {True: set(), False: set()}, {True: set(), False: set()}
    for message in written:
        languages[message.is_spam].add(message.language)
        headers[message.is_spam].update(re.findall(rb"(?m)^([\w-]+):", message.raw.partition(b"\n\n")[0]))
    assert languages[True] == languages[False] and len(languages[True]) >= 15
    assert headers[True] == headers[False]
