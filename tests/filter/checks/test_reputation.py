"""Senders' records: what a lesson, or a letter from one of our users, does for the next message."""

import io
import itertools
import re

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.config.cutoffs import policy_for
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import CheckResult
from mailguard.filter.decide import decide
from mailguard.filter.word_score import WordScore
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.learning.training.transfer import export, import_lessons
from mailguard.services.lessons import teach
from mailguard.store.senders import SENDERS
from mailguard.store.sent import SentMessage
from mailguard.store.store import open_store
from tests.filter.checks.test_day_one import (
    BANK,
    GOOD,
    LIST,
    LISTED,
    OTHER,
    by_milter,
    by_proxy,
    dns,  # noqa: F401
    letter,
    results_of,
    rule_of,
    settings,
)
from tests.filter.checks.test_origin import started
from tests.support.actors import admin
from tests.support.command import json_lines, mailguard
from tests.support.mail import GTUBE, sample
from tests.support.milter import MilterClient
from tests.support.network import wait_until
from tests.support.site import Site
from tests.support.smtp import Client

ANN, BOB, PAT = "ann@ours.example", "bob@ours.example", "pat@supplier.example"
UPSTREAM = {"people": {"authentication_servers": ["mx.test"]}}
NUMBERS = itertools.count()


def mail(author=PAT, words="", result="pass", headers=""):
    """A new message, as the site's own server vouched for it."""
    body = sample(words, 900).partition(b"\n\n")[2].decode() if words else ""
    results = f"Authentication-Results: mx.test; dkim={result} header.d={author.split('@')[1].strip('>')}\r\n"
    return results.encode() + letter(author, f"{body} {next(NUMBERS)}", headers)


def rule(site, *recipients, **details):
    return site.judge(mail(**details), *recipients).rule


def write_to(site, person, address):
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [(person, address)])


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, **UPSTREAM)


def test_the_latest_judgement_stands_and_forget_undoes_it(site):
    first, second, third = mail(), mail(), mail()
    for label, raw, expected in [("ham", first, "good"), ("spam", second, "bad"), ("ham", third, "good")]:
        site.teach((label, raw))
        assert rule(site) == f"{expected}-sender"
    for raw, expected in [(third, "bad-sender"), (second, "good-sender"), (first, "untrained")]:
        site.forget(raw)
        assert rule(site) == expected
    assert site.counts(SENDERS) == (0, 0, {})


def test_a_record_mends_doubtful_mail_and_never_outweighs_plain_words(tmp_path):
    site = Site(tmp_path, **UPSTREAM, filter={"reject_above": 0.9}).trained()
    site.teach(("ham", mail(words="ham")))
    results, policy = site.result(mail(), ANN).checks, policy_for("", site.config)
    assert decide(results, WordScore(0.99, 99), policy, Envelope()).verdict == "ham"
    fraud = decide(results, WordScore(0.9999, 99), policy, Envelope())
    assert (fraud.verdict, fraud.action, fraud.rule) == ("spam", "deliver", "good-sender")
    site.teach(("spam", mail(words="spam")))
    results = site.result(mail(), ANN).checks
    fates = [decide(results, WordScore(score, 99), policy, Envelope()) for score in (0.001, 0.2, 0.99)]
    assert [(fate.verdict, fate.action) for fate in fates] == [
        ("ham", "deliver"),
        ("spam", "deliver"),
        ("spam", "reject"),
    ]


@pytest.mark.parametrize(
    ("taught", "other"),
    [
        (("Eve via Service <sign@service.example>", ""), ("Pat via Service <sign@service.example>", "")),
        (("Eve (über Service) <sign@service.example>", ""), ("Service <sign@service.example>", "")),
        (("Eve <sign@service.example>", ""), ("sign@service.example", "")),
        (
            ("Service <pay@service.example>", "Reply-To: eve@free.example\n"),
            ("Service <pay@service.example>", ""),
        ),
    ],
)
@pytest.mark.parametrize(("label", "expected"), [("spam", "bad-sender"), ("ham", "good-sender")])
def test_a_lesson_about_one_customer_is_not_about_the_whole_service(site, taught, other, label, expected):
    site.teach((label, mail(taught[0], headers=taught[1])))
    assert rule(site, author=taught[0], headers=taught[1]) == expected
    assert rule(site, author=other[0], headers=other[1]) == "untrained"


def test_another_name_does_not_shed_the_record_of_an_address(site):
    site.teach(("spam", mail(f"Pat <{PAT}>")))
    assert rule(site, author=f"Accounts Office <{PAT}>") == "bad-sender"


def test_a_letter_and_its_replies_count_for_those_who_had_a_part_in_it(site):
    write_to(site, ANN, PAT)
    assert (rule(site, ANN), rule(site, BOB)) == ("correspondent", "untrained")
    site.trained()
    with open_trainer(site.config) as trainer:
        trainer.note_sent([SentMessage(b"1@ours.example", ANN, ["kim@other.example", "cc@ours.example"])])
    reply = {"author": "kim@other.example", "words": "ham", "headers": "In-Reply-To: <1@ours.example>\n"}
    assert [rule(site, to, **reply) for to in (ANN, "cc@ours.example", BOB)] == ["reply", "reply", "score"]


def test_an_answer_does_not_set_aside_the_sites_lesson(site):
    site.teach(("spam", mail()))
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [(ANN, PAT)], are_answers=True)
    assert rule(site, ANN) == "bad-sender"


def test_a_presumed_lesson_decides_nothing_until_it_is_confirmed(site):
    site.teach(("ham", mail()))
    site.teach(("spam", raw := mail()), presumed=True)
    assert rule(site) == "good-sender"
    site.teach(("spam", raw))
    site.teach(("ham", mail()), presumed=True)
    assert rule(site) == "bad-sender"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("s", "untrained"), ("sss", "bad-sender"), ("sssh", "untrained"), ("h", "good-sender")],
)
def test_a_bulk_import_condemns_only_on_several_lessons_that_agree(site, labels, expected):
    others = [("spam", sample("spam", n)) for n in range(10)]
    site.teach(*others, *[("spam" if label == "s" else "ham", mail()) for label in labels])
    assert rule(site) == expected


def test_a_recipients_record_outranks_the_sites_and_is_theirs_alone(site):
    site.teach(("ham", mail()))
    site.teach(("spam", mail()), user=ANN)
    result = site.result(mail(), ANN, BOB, answers_each=True)
    assert [one.rule for one in result.by_recipient.values()] == ["bad-sender", "good-sender"]
    assert f"For {ANN}: By their own lessons, {PAT} sends spam." in [one.sentence for one in result.checks]
    site.configure(people={**UPSTREAM["people"], "aliases": {ANN: BOB}})
    assert rule(site, BOB) == "bad-sender"


def test_forgetting_a_person_erases_their_records(site):
    site.teach(("ham", mail()), user=ANN)
    write_to(site, ANN, "kim@other.example")
    assert (rule(site, ANN), rule(site, ANN, author="kim@other.example")) == ("good-sender", "correspondent")
    mailguard("forget", "--user", ANN, "--all", "--config", site.file)
    assert rule(site, ANN) == rule(site, ANN, author="kim@other.example") == "untrained"
    with open_store(site.config) as store:
        assert not store.database.query("SELECT * FROM words")


def test_writing_to_a_sender_outranks_only_the_sites_earlier_lesson(site):
    write_to(site, ANN, PAT)
    site.teach(("spam", mail()))
    assert rule(site, ANN) == "bad-sender"
    write_to(site, ANN, PAT)
    assert (rule(site, ANN), rule(site, BOB)) == ("correspondent", "bad-sender")


def test_an_unauthenticated_from_neither_gains_nor_harms(site):
    site.teach(("ham", mail()))
    site.teach(("spam", mail(result="fail")))
    assert (rule(site), rule(site, result="fail")) == ("good-sender", "untrained")


def test_one_member_does_not_condemn_a_list_that_rewrites_from(site):
    post = {"headers": "List-Post: <mailto:talk@lists.example>\n"}
    site.teach(("spam", mail("Eve via Talk <talk@lists.example>", **post)))
    assert rule(site, author="Eve via Talk <talk@lists.example>", **post) == "bad-sender"
    assert rule(site, author="Pat via Talk <talk@lists.example>", **post) == "untrained"


@pytest.mark.parametrize(
    ("domain", "senders", "odd_one", "outcome"),
    [
        ("firm.example", "aaabbb", False, "bad-domain"),
        ("firm.example", "aaaaaa", False, "unknown"),
        ("free.example", "abcdef", False, "unknown"),
        ("free.example", "aaabbb", True, "unknown"),
        ("gmail.com", "aaabbb", False, "unknown"),
    ],
)
def test_a_shared_domain_has_no_record(site, domain, senders, odd_one, outcome):
    site.teach(*[("spam", mail(f"{name}@{domain}")) for name in senders])
    if odd_one:
        site.teach(("ham", mail(f"y@{domain}")), presumed=True)
    assert site.result(mail(f"z@{domain}")).checks[-1].outcome == outcome


@pytest.mark.parametrize(
    ("record", "score", "verdict"),
    [
        ("bad-domain", 0.85, "spam"),
        ("bad-domain", 0.1, "ham"),
        ("good-domain", 0.92, "unsure"),
        ("good-domain", 0.99, "spam"),
    ],
)
def test_a_domains_record_only_tips_a_close_case(site, record, score, verdict):
    results = [CheckResult("reputation", record, None, "lean", record)]
    assert decide(results, WordScore(score, 99), policy_for("", site.config), Envelope()).verdict == verdict


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_records_survive_backup_and_export(tmp_path, request, kind):
    url = request.getfixturevalue("postgres").new_url() if kind == "postgresql" else None
    site = Site(tmp_path / "site", url, **UPSTREAM)
    site.teach(("spam", raw := mail()), presumed=True)
    for label, one in [("ham", mail()), ("ham", mail()), ("spam", raw)]:
        site.teach((label, one))
    write_to(site, ANN, "kim@other.example")
    restored, imported = (Site(tmp_path / name, **UPSTREAM) for name in ("restored", "imported"))
    back_up(site.config, tmp_path / "backup")
    restore(restored.config, tmp_path / "backup", replace=False)
    with open_store(site.config) as store, open_trainer(imported.config) as trainer:
        export(store, file := io.BytesIO())
        import_lessons(trainer, file.getvalue().splitlines(), "export")
    assert b"kim@" not in file.getvalue()
    for copy in (restored, imported):
        assert (rule(copy), rule(copy, author="kim@other.example")) == ("bad-sender", "correspondent")
        assert copy.counts(SENDERS) == site.counts(SENDERS)


def test_a_lesson_from_the_history_names_its_sender(site):
    teach(admin(site.config, "console"), site.record(mail()), "spam", "")
    assert rule(site) == "bad-sender"


@pytest.fixture(scope="module")
def daemon(dns, tmp_path_factory):  # noqa: F811
    config = settings(dns, filter={"subject_tag": "[SPAM]"})
    config["checks"]["arc_sealers"] = []
    with started(tmp_path_factory.mktemp("daemon"), config) as daemon:
        daemon.site = Site(tmp_path_factory.mktemp("site"), **config, state_dir=str(daemon.state_dir))
        yield daemon


def fresh(author, headers=""):
    return letter(author, f"Number {next(NUMBERS)}.", headers)


@pytest.mark.parametrize("front_end", [by_proxy, by_milter])
@pytest.mark.parametrize("proof", ["dkim", "arc", "spf"])
def test_one_correction_is_enough_for_a_forwarder_and_for_no_other(daemon, front_end, proof):
    def post(author, name=f"{proof}.{front_end.__name__}", account="talk-bounces"):
        raw = fresh(author, f"List-Id: Talk <{name}>\n")
        if proof == "spf":
            return front_end(daemon, raw, GOOD, f"{account}+{next(NUMBERS)}@lax.example")
        return front_end(
            daemon, (LIST.sign if proof == "dkim" else LIST.seal)(raw), sender=f"{account}@lists.example"
        )

    first = post("a@bank.example")
    assert rule_of(first) == "dmarc"
    daemon.site.teach(("ham", first))
    assert [rule_of(post(author)) for author in ("b@shop.example", "c@ours.example")] == ["untrained"] * 2
    assert rule_of(post("a@bank.example", name="another")) == "dmarc"
    assert rule_of(post("a@bank.example", account="stranger")) == "dmarc"
    assert (
        rule_of(front_end(daemon, fresh("a@bank.example", f"List-Id: <{proof}.{front_end.__name__}>\n")))
        == "dmarc"
    )
    daemon.site.forget(first)
    assert rule_of(post("b@shop.example")) == "dmarc"


@pytest.mark.parametrize(
    ("name", "envelope", "accusation"),
    [("Chief Executive", {}, "protected-name"), ("Kim", {"client": LISTED}, "listed-client")],
)
def test_only_a_correction_of_that_verdict_outranks_a_name_or_a_listing(daemon, name, envelope, accusation):
    def accused(address=f"{accusation}@other.example"):
        return by_proxy(daemon, OTHER.sign(fresh(f"{name} <{address}>")), **envelope)

    write_to(daemon.site, ANN, f"{accusation}@other.example")
    daemon.site.teach(("ham", by_proxy(daemon, OTHER.sign(fresh(f"{accusation}@other.example")))))
    first = accused()
    assert rule_of(first) == accusation
    daemon.site.teach(("ham", first))
    assert rule_of(accused()) == "good-sender" and rule_of(accused("else@other.example")) == accusation


def test_a_replay_with_an_unsigned_subject_neither_gains_nor_harms(daemon):
    daemon.site.teach(("ham", by_proxy(daemon, BANK.sign(fresh("r@bank.example")))))
    replays = [
        b"Subject: Pills\r\n" + BANK.sign(fresh("r@bank.example")),
        BANK.sign(fresh("r@bank.example"), h="from"),
    ]
    for replay in replays:
        marked = by_proxy(daemon, replay)
        assert rule_of(marked) == "untrained" and "dkim=pass" in results_of(marked)
        daemon.site.teach(("spam", marked))
    marked = by_proxy(daemon, BANK.sign(fresh("r@bank.example")))
    assert rule_of(marked) == "good-sender"
    assert "reputation" not in results_of(marked)
    where = ("--config", daemon.config_file, "--state-dir", daemon.state_dir)
    [explained] = json_lines("explain", "-", *where, stdin=marked)
    sentences = [one["sentence"] for one in explained["checks"] if one["check"] == "reputation"]
    assert sentences == ["By the site's lessons, r@bank.example sends good mail."]
    assert b"Rule good-sender: Its authenticated" in mailguard("explain", "-", *where, stdin=marked).stdout


def rule_for(daemon, recipient, author):
    return rule_of(by_milter(daemon, BANK.sign(fresh(author)), recipients=[recipient]))


def test_an_answer_to_spam_vouches_for_nobody(daemon):
    for name, words in [("scammer", GTUBE), ("pal", "Lunch?")]:
        headers = f"Message-ID: <{name}@elsewhere.example>\nReply-To: {name}@Bank.example\n"
        raw = letter("x@other.example", words, headers)
        by_milter(daemon, raw, recipients=[ANN])
    where = ("--config", daemon.config_file, "--state-dir", daemon.state_dir)
    wait_until(lambda: daemon.site.config.state_dir.joinpath("history.sqlite").exists())
    wait_until(lambda: json_lines("history", "pal@elsewhere.example", *where))
    with MilterClient(daemon.milter) as client:
        for name in ("scammer", "pal"):
            headers = f"Message-ID: <to-{name}@ours.example>\r\nIn-Reply-To: <{name}@elsewhere.example>\r\n"
            raw = headers.encode() + letter(ANN, "Stop writing to me")
            client.send(raw, sender=ANN, recipients=[f"{name}@bank.example"], login="ann")
    wait_until(lambda: rule_for(daemon, ANN, "pal@bank.example") == "correspondent")
    assert rule_for(daemon, BOB, "pal@bank.example") == "untrained"
    answer = mail("scammer@bank.example", headers="In-Reply-To: <to-scammer@ours.example>\n")
    assert rule_for(daemon, ANN, "scammer@bank.example") == "untrained"
    assert "reply" not in [result.check for result in daemon.site.result(answer, ANN).checks]


def test_whoever_is_asked_about_spam_can_reply(daemon):
    by_milter(daemon, letter("x@other.example", GTUBE, "Message-ID: <odd@other.example>\n"), recipients=[ANN])
    where = ("--config", daemon.config_file, "--state-dir", daemon.state_dir)
    wait_until(lambda: daemon.site.config.state_dir.joinpath("history.sqlite").exists())
    wait_until(lambda: json_lines("history", "odd@other.example", *where))
    asking = letter(ANN, "Is it real?", "Message-ID: <asks@ours.example>\nReferences: <odd@other.example>\n")
    with MilterClient(daemon.milter) as client:
        client.send(asking, sender=ANN, recipients=["adviser@bank.example"], login="ann")
    answer = mail("adviser@bank.example", headers="In-Reply-To: <asks@ours.example>\n")
    wait_until(lambda: "reply" in [result.check for result in daemon.site.result(answer, ANN).checks])


def test_a_users_letter_makes_a_correspondent_and_a_robots_does_not(daemon):
    sent = {
        "bounced": ("", ""),
        "away": (ANN, "Auto-Submitted: auto-replied\n"),
        "friend": (ANN, "Auto-Submitted: no\n"),
    }
    with MilterClient(daemon.milter) as client:
        for name, (sender, headers) in sent.items():
            client.send(fresh(ANN, headers), sender=sender, recipients=[f"{name}@Bank.example"], login="ann")

    def answer(name):
        return rule_for(daemon, ANN, f"{name}@bank.example")

    wait_until(lambda: answer("friend") == "correspondent")
    assert answer("bounced") == answer("away") == "untrained"


def test_a_release_mends_the_senders_next_message(dns, tmp_path):  # noqa: F811
    def impostor():
        return OTHER.sign(fresh("Chief Executive <home@other.example>"))

    with started(tmp_path, settings(dns, filter={"quarantine_above": 0.99})) as daemon:
        with Client(daemon.port) as client:
            client.ask(f"XFORWARD ADDR={GOOD}")
            held = re.search(r"Quarantined \(id (\w+)", client.send(impostor()))[1]
        where = ("--config", daemon.config_file, "--state-dir", daemon.state_dir)
        mailguard("quarantine", "release", held, *where)
        assert rule_of(by_proxy(daemon, impostor())) == "good-sender"
        assert rule_of(by_milter(daemon, impostor(), GOOD, recipients=[BOB])) == "untrained"


def test_one_move_to_junk_counts_though_the_same_poll_finds_much_read_mail(site):
    with open_trainer(site.config) as trainer:
        read = [Teaching(trainer.material(sample("ham", n)), "ham", presumed=True) for n in range(10)]
        trainer.learn([*read, Teaching(trainer.material(mail()), "spam")])
    assert rule(site) == "bad-sender"
