"""A new check is a class and a line in a list. These are made up, and run through the real gateway."""

import asyncio
import gc
import inspect
import os
import weakref

import pytest

from mailguard.core.envelope import Envelope
from mailguard.core.reason import because
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks import LOCAL_CHECKS
from mailguard.filter.checks.check import Check, Mail, NetworkCheck, Stage
from mailguard.filter.checks.network import NETWORK_CHECKS
from mailguard.filter.gateway import Gateway, Setup
from mailguard.store.lessons import SITE
from tests.support.mail import message, sample
from tests.support.results import without_signals
from tests.support.site import Site


def check(name, run, **attributes):
    kind = NetworkCheck if inspect.iscoroutinefunction(run) else Check
    return type(name, (kind,), {"name": name, "run": staticmethod(run), **attributes})


@pytest.fixture
def gateway_with(tmp_path):
    before = LOCAL_CHECKS[:], NETWORK_CHECKS[:]
    gateways = []

    def make(local=(), network=()):
        LOCAL_CHECKS.extend(local)
        NETWORK_CHECKS[:] = network
        gateways.append(Gateway(Setup(Site(tmp_path, filter={"reject_above": 0.99}).trained().config)))
        return gateways[-1]

    yield make
    LOCAL_CHECKS[:], NETWORK_CHECKS[:] = before
    for gateway in gateways:
        gateway.close()


def test_a_new_check_decides_and_explains(gateway_with):
    def run(mail):
        is_shouting = mail.message.named[b"subject"].isupper()
        return [
            CheckResult("caps", "found", because("as-recorded", "It shouts."), "deny", "caps")
        ] * is_shouting

    engine = gateway_with(local=[check("caps", run)]).engine
    loud, quiet = (engine.judge(Mail(Envelope(), message("agenda", subject))) for subject in ("HI", "Hi"))
    assert (loud.overall.action, loud.overall.rule, loud.checks[-1].sentence) == (
        "reject",
        "caps",
        "It shouts.",
    )
    assert (quiet.overall.rule, without_signals(quiet.checks)) == ("score", [])


@pytest.mark.parametrize(
    ("kind", "fault", "outcome"),
    [
        ("local", "raises", "error"),
        ("network", "raises", "error"),
        ("network", "waits", "timeout"),
    ],
)
def test_a_check_that_fails_says_so_and_counts_neither_way(gateway_with, kind, fault, outcome):
    def local(mail):
        raise ValueError

    async def network(mail):
        if fault == "waits":
            await asyncio.sleep(600)
        raise ValueError

    run = local if kind == "local" else network
    gateway = gateway_with(**{kind: [check("broken", run, deadline_seconds=0.01)]})
    for label in ("ham", "spam"):
        result = asyncio.run(gateway.judge(Mail(Envelope(), sample(label, 99))))
        assert (result.overall.verdict, result.overall.rule) == (label, "score")
        assert [(one.check, one.outcome) for one in result.checks] == [("broken", outcome)]


def test_network_checks_start_at_their_stage_and_run_side_by_side(gateway_with):
    begun, both = [], asyncio.Barrier(2)

    def meeting(name):
        async def run(mail):
            begun.append(name)
            await both.wait()
            return [CheckResult(name, "met", "")]

        return run

    gateway = gateway_with(
        network=[check("late", meeting("late")), check("early", meeting("early"), stage=Stage.SENDER)]
    )

    async def converse():
        mail = Mail(Envelope())
        gateway.reach(mail, Stage.SENDER)
        await asyncio.sleep(0)
        assert begun == ["early"]
        mail.raw = message()
        return await gateway.judge(mail)

    assert [found.outcome for found in without_signals(asyncio.run(converse()).checks)] == ["met", "met"]


def test_a_damaged_table_is_let_go_without_the_collector(tmp_path):
    """The daemon's collector runs seldom, and a deleted file takes up its room for as long as it is open."""
    site = Site(tmp_path).trained()
    assert site.judge(sample("spam", 99)).rule == "score"
    [table] = map(weakref.ref, site.engine.site.snapshot.layer(SITE).tables)
    [file] = (site.state / "snapshot").glob("*.words")
    os.truncate(file, 100)
    gc.disable()
    try:
        assert site.judge(sample("spam", 99)).rule == "scoring-error"
        del site.engine
        assert table() is None
    finally:
        gc.enable()
