"""A site that nobody teaches, and strangers who would like to."""

import itertools
import time

import pytest

from mailguard.filter.checks.check import Mail, noted_result
from mailguard.filter.presuming import presumption_of, teacher_of
from mailguard.learning.training.autolearn.learner import AutoLearner
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.message.features.tokens import Scan
from mailguard.scoring.layer import PRESUMED_KEY
from mailguard.store.inspection import summarise
from mailguard.store.presumed import MARK
from tests.support.envelopes import envelope_of
from tests.support.mail import GTUBE, message, sample
from tests.support.site import Site
from tests.support.smtp import READER

TRAP = "honey@example.test"
SETTINGS = {"learning": {"traps": TRAP}, "filter": {"reject_above": 0.9}}
FRIENDS = [f"friend@friend{n}.example" for n in range(40)]
NUMBERS = itertools.count(1)
UNKNOWN = 70000
"""The number of a sample that is never taught, and that the starter alone does not take for spam."""


def mail(label, author="", to=(TRAP,), check="none", headers="", number=None, **envelope):
    """From a new stranger each time, unless told otherwise."""
    n = next(NUMBERS) % 60000
    author = author or f"x@stranger{n}.example"
    raw = sample(label, number or n).replace(b"sender@example.org", author.encode())
    raw = headers.encode() + raw.replace(READER.encode(), to[0].encode())
    envelope = {"client": f"2001:db8:{n:x}::1", "sender": author, **envelope}
    made = Mail(envelope_of("milter", recipients=to, **envelope), raw)
    made.results["dmarc"] = [
        noted_result("dmarc", check, author.partition("@")[2], "", "dmarc" * (check == "fail"))
    ]
    return made


def from_friend(author, label="ham", **more):
    return mail(label, author, (READER,), "pass", **more)


def presumed(site, mails):
    return [
        presumption_of(one, result.passages, teacher, site.config)
        for one, result in zip(mails, site.engine.judge_together(mails), strict=True)
        if (teacher := teacher_of(one, site.config))
    ]


def receive(site, mails):
    presumptions = presumed(site, mails)
    with open_trainer(site.config) as trainer:
        return len(AutoLearner(trainer).learn(presumptions))


def with_friends(site):
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [(READER, friend) for friend in FRIENDS])
    assert receive(site, list(map(from_friend, FRIENDS))) == 40
    return site


@pytest.fixture
def site(tmp_path):
    return with_friends(Site(tmp_path, **SETTINGS))


def test_the_mark_has_the_key_that_stored_lessons_hold():
    assert PRESUMED_KEY in Scan([[MARK]]).bags().keys.tolist()


def test_a_site_trains_itself_in_balance_until_people_take_over(new_site, tmp_path):
    site = with_friends(new_site(tmp_path, **SETTINGS))
    failing = [mail("spam", to=(READER,), check="fail") for _ in range(20)]
    assert receive(site, failing + [mail("spam") for _ in range(40)]) == 40
    spam, ham = (
        site.engine.judge(mail(label, to=(READER,), number=UNKNOWN)).overall for label in ("spam", "ham")
    )
    assert (spam.verdict, spam.rule, ham.verdict) == ("unsure", "self-taught", "ham")
    site.teach(*[("spam", sample("spam", 90000 + n)) for n in range(25)])
    assert receive(site, [mail("spam")]) == 0
    assert site.counts()[:2] == (25, 40)
    assert site.engine.judge(mail("spam", to=(READER,), check="pass")).overall.action == "reject"
    site.configure(learning={"self_start": False})
    with open_trainer(site.config) as trainer:
        AutoLearner(trainer).learn([])
    assert site.counts()[:2] == (25, 0)


@pytest.mark.parametrize(
    "details",
    [
        {"to": (TRAP, READER)},
        {"headers": f"Cc: {READER}\r\n"},
        {"sender": ""},
        {"headers": "Auto-Submitted: auto-replied\r\n"},
        {"login": "ann"},
        {"author": FRIENDS[0], "check": "pass"},
        {"to": (READER,)},
        {"to": (READER,), "check": "fail", "headers": "List-Id: <talk.lists.example>\r\n"},
        {"to": (READER,), "check": "fail", "sender": "SRS0=hh=tt=bank.example=a@alumni.example"},
        {"to": (READER,), "author": FRIENDS[0]},
    ],
    ids=str,
)
def test_nothing_is_presumed_of_doubtful_mail(site, details):
    assert presumed(site, [mail("spam")]) and not presumed(site, [mail("spam", **details)])


def test_what_chose_the_label_is_not_learned(site):
    for one in presumed(site, [mail("spam"), mail("spam", "a@bank.example", (READER,), "fail")]):
        text = b" ".join(b"%b %b" % passage for passage in one.material.passages)
        assert b"subject" in text and not any(word in text for word in (b"honey", b"dmarc", b"bank"))


def test_caps_hold_however_a_stranger_varies(site, monkeypatch):
    def one_network():
        return [mail("spam", client=f"198.51.100.{n}") for n in range(9)]

    assert [receive(site, one_network()) for _ in range(2)] == [3, 0]
    assert receive(site, [mail("spam", f"x{n}@s{n}.one.example") for n in range(9)]) == 3
    site.configure(learning={"traps": TRAP, "daily_limit": 10})
    assert receive(site, [mail("spam") for _ in range(9)]) == 4
    now, learned = time.time(), []
    for day in range(1, 6):
        monkeypatch.setattr(time, "time", lambda day=day: now + day * 86401)
        learned.append(receive(site, one_network()))
    assert learned == [3, 3, 3, 0, 0]


def test_people_outrank_presumptions(site):
    forgotten, own, later, confirmed = (mail("spam") for _ in range(4))
    site.forget(forgotten.raw)
    site.teach(("ham", own.raw), user=READER)
    assert receive(site, [forgotten, own, later, confirmed]) == 2
    site.teach(("ham", later.raw), user=READER)
    site.teach(("spam", confirmed.raw))
    assert receive(site, [later, confirmed]) == 0
    spam, _, words = site.counts()
    assert spam == 1 and PRESUMED_KEY not in words


def test_copies_of_known_ham_and_a_correspondents_spam_are_refused(site):
    receive(site, [mail("spam") for _ in range(30)])
    copies = [mail("ham", to=to, check="fail") for to in [(TRAP,), (READER,)] * 10]
    assert receive(site, [*copies, from_friend(FRIENDS[0], "spam")]) == 0
    assert receive(site, [mail("spam"), from_friend(FRIENDS[0])]) == 2


def test_poison_that_gets_in_cannot_have_mail_marked(site):
    # These words now stand for good mail of a kind that no correspondent sends.
    assert receive(site, [mail("spam") for _ in range(40)]) == 40
    for check in ("pass", "none"):
        good = site.engine.judge(mail("spam", to=(READER,), check=check, number=UNKNOWN)).overall
        assert (good.verdict, good.rule, good.action) == ("unsure", "self-taught", "deliver")
        assert good.points < 5


def test_trap_mail_that_comes_before_any_ham_has_a_head_start(tmp_path):
    site = Site(tmp_path, **SETTINGS)
    assert receive(site, [mail("spam") for _ in range(40)]) == 25
    assert with_friends(site).engine.lessons_needed() == (0, 0)


def test_presumed_lessons_do_not_disarm_a_persons_own_filter(tmp_path):
    site = with_friends(Site(tmp_path, **SETTINGS))
    site.configure(store={"agreement": False}, **SETTINGS)
    receive(site, [mail("spam") for _ in range(30)])
    site.teach(*[("spam", sample("spam", 90000 + n)) for n in range(25)], user=READER)
    own, others = (
        site.engine.judge(mail("spam", to=(to,), check="pass", number=UNKNOWN)).overall
        for to in (READER, "bob@example.test")
    )
    assert (own.verdict, own.action, others.verdict) == ("spam", "deliver", "unsure")


def test_a_report_address_gets_nothing_past_the_filter_for_others(tmp_path):
    site = Site(tmp_path, learning={"report_spam": "spam@example.test"})
    alone, with_others = (
        site.engine.judge(Mail(envelope_of("milter", recipients=to, login=READER), message(GTUBE))).overall
        for to in [("spam@example.test",), ("spam@example.test", "bob@example.test")]
    )
    assert (alone.verdict, alone.rule, with_others.verdict) == ("ham", "report", "spam")


def test_stats_say_where_the_lessons_came_from_and_what_to_do(tmp_path):
    site = Site(tmp_path)
    assert all(
        word in " ".join(summarise(site.config).next_steps) for word in ("traps", "outgoing", "report")
    )
    receive(with_friends(site.configure(**SETTINGS)), [mail("spam") for _ in range(30)])
    summary = summarise(site.config)
    assert [(one.description, one.presumed, one.spam, one.ham) for one in summary.origins] == [
        ("Mail from people our users wrote to", True, 0, 40),
        ("Mail to spam traps", True, 30, 0),
    ]
    [step] = summary.next_steps
    assert step.startswith("Teach 25 more spam")
