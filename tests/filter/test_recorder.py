"""What recording does before the client has its reply, and what waits for the history's own thread."""

import asyncio
import gc
import threading
import tracemalloc

import pytest

from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Outcome
from mailguard.filter import recorder
from mailguard.filter.gateway import Gateway, Mail, Setup
from mailguard.filter.grounds import Judged
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.kept import Kept
from tests.support.mail import message, sample
from tests.support.site import Site

PAGE = message("<a href='http://far.example/'>x</a><b>" * 1000, headers="Content-Type: text/html\n")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, checks={"authentication": False}).trained(10)


def pass_through(gateway, raws):
    """What each left for the history."""

    async def each(raw):
        result = await gateway.judge(mail := Mail(Envelope("smtp", recipients=("ann@example.test",)), raw))
        left = result.for_history
        gateway.record(mail, result, [Outcome("delivered", "250 OK")], 0)
        return left

    async def in_turn():
        return [await each(raw) for raw in raws]

    return asyncio.run(in_turn())


def recorded(site):
    with open_history(site.config) as history:
        return [history.text(entry.id)[1] for entry in history.search(Query(limit=1000))]


def test_the_excerpt_of_ordinary_mail_is_made_by_the_historys_thread(site, monkeypatch):
    threads, pack = [], Kept.pack
    monkeypatch.setattr(
        Kept, "pack", lambda kept: threads.append(threading.current_thread().name) or pack(kept)
    )
    pass_through(gateway := Gateway(Setup(site.config)), [message(), PAGE])
    gateway.close()
    assert threads == ["the history"] * 2 and list(map(bool, recorded(site))) == [True, True]


def test_a_stalled_history_holds_few_whole_messages_and_loses_none_for_that(site, monkeypatch):
    free, write = threading.Event(), recorder.write_rows
    monkeypatch.setattr(recorder, "write_rows", lambda *batch: free.wait(60) and write(*batch))
    monkeypatch.setattr(recorder, "_WAITING_HISTORY_BYTES", 1_000_000)
    raws = [message("word " * 30_000), *(sample("ham", number) for number in range(100))]
    large, *rest = pass_through(gateway := Gateway(Setup(site.config)), raws)
    free.set()
    gateway.close()
    assert not isinstance(large, Judged) and isinstance(rest[0], Judged) and not isinstance(rest[-1], Judged)
    assert list(map(bool, recorded(site))) == [True] * len(raws)


@pytest.mark.parametrize(
    "raw", [message(), PAGE, message(" ".join(f"w{n}" for n in range(1500)))], ids=range(3)
)
def test_what_a_waiting_message_holds_is_not_underestimated(site, raw):
    def judged():
        mail = Mail(Envelope("smtp"), bytes(bytearray(raw)))
        return Judged.of(mail, site.engine.judge(mail))

    judged()
    tracemalloc.start()
    waiting = [judged() for _ in range(5)]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.2 * sum(message.memory_bytes for message in waiting)
