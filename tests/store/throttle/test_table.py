"""Entries expire and keep to their room, by any clock, and a broken store holds nothing up."""

import asyncio
import time
from ipaddress import ip_address

import pytest

from mailguard.config.checks import OutboundSettings
from mailguard.core.clock import WatchedClock
from mailguard.core.statedir import exclusive_lock
from mailguard.delivery.notices import NoticeError
from mailguard.filter.throttle_upkeep import sweep_table, tell_postmaster
from mailguard.store.throttle import client, table
from mailguard.store.throttle.accounts import admit, count_spam
from mailguard.store.throttle.client import TableClient
from mailguard.store.throttle.greylist import attempt_names, note_attempt
from mailguard.store.throttle.table import (
    DAY,
    HOUR,
    MINUTE,
    RECIPIENTS,
    RETRIED,
    SUSPENDED,
    WAITING,
    open_throttle,
)
from tests.support.sink import Sink
from tests.support.site import Site

LIMITS = OutboundSettings(recipients_per_hour=10, suspend_after_spam=2)
START, YEAR = 1_800_000_000, 365 * DAY


@pytest.fixture
def at(tmp_path, monkeypatch):
    """at(time, work, *arguments) works on the table with the clock so many milliseconds ahead."""
    config = Site(tmp_path).config

    def at(ahead, work, *arguments):
        monkeypatch.setattr(time, "time", lambda: START + ahead / 1000)
        with open_throttle(config) as entries, entries.writing():
            return work(entries, *arguments)

    at.config = config
    return at


def rows(config):
    sweep_table(config)
    with open_throttle(config) as entries:
        return entries._database.query("SELECT kind, name FROM entries ORDER BY kind, name")


def test_an_early_retry_does_not_start_the_wait_again_and_entries_expire(at):
    moments = (0, 4 * MINUTE, 5 * MINUTE, 30 * DAY, 60 * DAY, 96 * DAY, 99 * DAY)
    standings = [at(moment, note_attempt, ["a"], 300) for moment in moments]
    assert standings == ["new", "early", "retried", "retried", "retried", "new", "new"]
    assert rows(at.config) == [("waiting", "a")]


def test_what_counts_as_the_same_attempt():
    def names(ip, sender="ann@example.org"):
        return set(attempt_names(ip_address(ip), "", sender, ["reader@example.test"]))

    assert names("2001:db8::1") == names("2001:db8::ffff:1") != names("2001:db8:0:1::1")
    assert names("192.0.2.1", "prvs=0123abcdef=Ann@example.org") == names("192.0.2.9")
    assert names("192.0.2.1", "bob@example.org") != names("192.0.2.1")


def test_the_hour_slides(at):
    sends = ((0, 6), (30 * MINUTE, 4), (59 * MINUTE, 1), (61 * MINUTE, 7), (61 * MINUTE, 6))
    states = [at(moment, admit, "ann", count, LIMITS) for moment, count in sends]
    assert states == ["counted", "counted", "limited", "limited", "counted"]


def test_spam_counts_for_a_day_and_once_for_each_queued_message(at):
    spam = ((0, "A"), (25 * HOUR, "B"), (26 * HOUR, "B"), (27 * HOUR, "C"), (28 * HOUR, "D"))
    suspends = [at(moment, count_spam, "ann", queue_id, 2) for moment, queue_id in spam]
    assert suspends == [False, False, False, True, False]


def test_a_clock_that_was_ahead_holds_nobody_up_and_lifts_no_suspension(at):
    at(YEAR, note_attempt, ["a"], 300)
    at(YEAR, admit, "ann", 10, LIMITS)
    at(YEAR, count_spam, "thief", "", 1)
    assert [at(moment, note_attempt, ["a"], 300) for moment in (0, 5 * MINUTE)] == ["new", "retried"]
    assert at(0, admit, "ann", 10, LIMITS) == "counted"
    assert at(-YEAR, admit, "thief", 1, LIMITS) == at(9 * YEAR, admit, "thief", 1, LIMITS) == "suspended"
    at(-YEAR, admit, "thief", 1, LIMITS)
    assert rows(at.config) == [("suspended", "thief")]


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
def test_a_jump_of_the_clock_sweeps_nothing_but_time_that_passes_does(at, jump, monkeypatch):
    clock = WatchedClock(at.config.state_dir, days=60)

    def watch(moment):
        monkeypatch.setattr(time, "time", lambda: START + moment / 1000)
        clock.tick()

    watch(0)
    at(0, note_attempt, ["a"], 300)
    at(0, admit, "ann", 10, LIMITS)
    watch(jump)
    sweep_table(at.config)
    assert at(5 * MINUTE, note_attempt, ["a"], 300) == "retried"
    assert at(5 * MINUTE, admit, "ann", 1, LIMITS) == "limited"
    for moment in range(5 * MINUTE, 70 * MINUTE, MINUTE // 2):
        watch(moment)
    assert rows(at.config) == [("retried", "a")]


def test_hosts_go_by_their_databases_clock(tmp_path, postgres, monkeypatch):
    config = Site(tmp_path, postgres.new_url()).config
    with open_throttle(config) as entries, entries.writing():
        admit(entries, "ann", 10, LIMITS)
    later = time.time() + YEAR / 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert rows(config) == [("recipients", "ann")]


def test_a_flood_pushes_out_only_the_oldest_of_its_own_kind(tmp_path, new_site, monkeypatch):
    config = new_site(tmp_path).config
    monkeypatch.setattr(table, "KINDS", [kind._replace(room=2) for kind in table.KINDS])
    monkeypatch.setattr(table, "_SWEPT_AT_ONCE", 2)
    with open_throttle(config) as entries, entries.writing():
        for kind, name in [(RETRIED, "old"), (SUSPENDED, "thief"), *((WAITING, name) for name in "gfedcba")]:
            entries.add(kind, [name])
            entries.now += 1
    assert rows(config) == [("retried", "old"), ("suspended", "thief"), ("waiting", "a"), ("waiting", "b")]


def test_workers_never_pass_the_limit_between_them(tmp_path, new_site):
    config = new_site(tmp_path).config

    async def rush():
        workers = [TableClient(config) for _ in range(4)]
        asked = [one.ask(lambda entries: admit(entries, "ann", 1, LIMITS)) for one in workers * 10]
        return await asyncio.gather(*asked)

    assert sorted(asyncio.run(rush())) == ["counted"] * 10 + ["limited"] * 30


def test_a_stuck_store_blocks_no_loop_and_is_used_again_later(tmp_path, monkeypatch):
    config = Site(tmp_path).config
    config.state_dir.mkdir(exist_ok=True)
    worker = TableClient(config)
    monkeypatch.setattr(client, "_REST_SECONDS", 0)

    def ask():
        return asyncio.run(worker.ask(lambda entries: entries.amount(RECIPIENTS, "ann")))

    with exclusive_lock(config.state_dir / "throttle.lock"), monkeypatch.context() as impatient:
        impatient.setattr(client, "PATIENCE_SECONDS", 0.05)
        assert (ask(), ask()) == (None, None)
    assert ask() == 0


def test_a_damaged_file_lets_mail_pass_and_is_replaced(tmp_path):
    config = Site(tmp_path).config
    config.state_dir.mkdir(exist_ok=True)
    (config.state_dir / "throttle.sqlite").write_bytes(b"not a database" * 1000)

    def ask():
        return asyncio.run(TableClient(config).ask(lambda entries: note_attempt(entries, ["a"], 300)))

    assert ask() is None
    sweep_table(config)
    assert ask() == "new"


def test_the_postmaster_is_told_once_though_the_first_try_fails(tmp_path):
    with Sink() as sink:
        relay = {"relay": f"127.0.0.1:{sink.port}"}
        config = Site(tmp_path, server=relay, outbound={"suspend_after_spam": 1}).config
        with open_throttle(config) as entries, entries.writing():
            count_spam(entries, "ann; rm", "", 1)
        sink.script["."] = b"451 4.3.0 Not now"
        with pytest.raises(NoticeError):
            tell_postmaster(config)
        sink.script.clear()
        tell_postmaster(config)
        tell_postmaster(config)
    [told] = sink.messages
    assert b"mailguard outbound resume -- 'ann; rm'" in told.data
