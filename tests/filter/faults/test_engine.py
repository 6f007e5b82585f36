"""Faults that must cost less than a whole step: one recipient's score, one rule, or the second opinion."""

import asyncio
import contextlib

import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.failing_checks import failing_checks
from mailguard.filter.gateway import Gateway, Setup
from mailguard.filter.rules import facts
from mailguard.filter.second_opinion import SecondOpinion
from mailguard.message.features.tokens import Scan
from mailguard.store.lessons import layer_of
from mailguard.store.snapshot import read_manifest
from tests.support.mail import GTUBE, message, sample
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"
DOUBTFUL = message("winner prize meeting agenda", "casino lunch")


def fail(*_):
    raise RuntimeError


def errors(result):
    return [found.check for found in result.checks if found.outcome == "error"]


def test_a_message_that_cannot_be_tokenized_leaves_its_batch_scored(tmp_path, monkeypatch):
    site, scan = Site(tmp_path).trained(), Scan.__init__
    monkeypatch.setattr(
        Scan, "__init__", lambda self, some: fail() if "poison" in repr(some) else scan(self, some)
    )
    mails = [Mail(Envelope(), raw) for raw in (sample("spam", 99), message("poison"), sample("ham", 99))]
    found = [(result.overall.verdict, errors(result)) for result in site.engine.judge_together(mails)]
    assert found == [("spam", []), ("unsure", ["score"]), ("ham", [])]


def test_damage_to_a_persons_lessons_leaves_their_colleague_scored(tmp_path):
    site = Site(tmp_path).trained()
    site.teach(("ham", sample("ham", 98)), user=ANN)
    for name in read_manifest(site.state / "snapshot").layers[layer_of(ANN)].files:
        (site.state / "snapshot" / name).write_bytes(b"damage")
    result = site.result(sample("spam", 99), ANN, BOB, answers_each=True)
    assert [result.for_recipient(to).verdict for to in (ANN, BOB)] == ["unsure", "spam"]


def test_a_fact_that_fails_is_unknown_and_not_false(tmp_path, monkeypatch):
    rules = [
        {"name": "needs-it", "not": {"text": "password"}, "action": "reject"},
        {"name": "other", "subject": "Hello", "action": "spam"},
    ]
    site = Site(tmp_path, rules=rules)
    assert site.judge(message()).rule == "rule:needs-it"
    monkeypatch.setitem(facts._READERS, "text", fail)
    assert site.judge(message()).rule == "rule:other"


@pytest.mark.parametrize("step", ["question", "heard", "_answer"])
def test_the_words_decide_if_the_second_opinion_fails(tmp_path, monkeypatch, step):
    site = Site(tmp_path).trained()
    alone = site.judge(DOUBTFUL)
    monkeypatch.setattr(SecondOpinion, step, fail)
    result = site.configure(semantic={"model": str(tmp_path)}).result(DOUBTFUL)
    assert (result.overall, errors(result)) == (alone, ["meaning"])


def test_a_failing_second_opinion_stands_while_mail_has_no_need_of_it(tmp_path):
    site = Site(tmp_path).trained()
    site.configure(server={"maildir": str(tmp_path / "Maildir")}, semantic={"model": str(tmp_path)})

    async def judge_all(raws):
        with contextlib.closing(Gateway(Setup(site.config))) as gateway:
            return [errors(await gateway.judge(Mail(Envelope(), raw))) for raw in raws]

    assert asyncio.run(judge_all([DOUBTFUL, message(GTUBE)] * 3)) == [["meaning"], []] * 3
    assert failing_checks(site.state) == ["meaning"]
    assert failing_checks(site.state, within_seconds=0) == []
