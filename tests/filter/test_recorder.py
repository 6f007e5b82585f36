"""What recording does before the client has its reply, and what waits until after it."""

import asyncio

import pytest

from mailguard.filter import recorder
from mailguard.filter.gateway import Gateway, Mail, Setup
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.kept import Kept
from tests.support.envelopes import envelope_of
from tests.support.mail import message
from tests.support.site import DELIVERED, Site

LARGE = message("word " * 30_000)
PAGE = message("<a href='http://far.example/'>x</a><b>" * 1000, headers="Content-Type: text/html\n")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, checks={"authentication": False}).trained(10)


def recorded(site):
    with open_history(site.config) as history:
        return [bool(history.text(entry.id)[1]) for entry in history.search(Query())]


async def pass_through(gateway, raw):
    result = await gateway.judge(mail := Mail(envelope_of("smtp", recipients=("ann@example.test",)), raw))
    gateway.record(mail, result, [DELIVERED], 0)
    return result


@pytest.mark.parametrize(("raw", "waits"), [(message(), True), (PAGE, True), (LARGE, False)], ids=range(3))
def test_only_large_mail_is_excerpted_before_its_reply_and_none_is_held_after_it(
    site, monkeypatch, raw, waits
):
    packed, pack = [], Kept.pack
    monkeypatch.setattr(Kept, "pack", lambda kept: packed.append(kept) or pack(kept))

    async def run():
        result = await pass_through(gateway, raw)
        assert len(packed) == (not waits)
        await asyncio.sleep(2 * recorder._GATHERING_SECONDS)
        assert (len(packed), result.for_history) == (1, None)

    gateway = Gateway(Setup(site.config))
    asyncio.run(run())
    gateway.close()
    assert recorded(site) == [True]


def test_the_last_message_before_a_stop_is_recorded(site):
    async def run():
        await pass_through(gateway := Gateway(Setup(site.config)), message())
        gateway.close()

    asyncio.run(run())
    assert recorded(site) == [True]
