"""What the pass on a released message or a notice is good for."""

import hashlib
import re

import pytest

from mailguard.delivery.notices import send_notice
from mailguard.message.parsed import ParsedMessage
from mailguard.services.release import release
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.mail import GTUBE, message
from tests.support.marking import mark
from tests.support.sink import Sink
from tests.support.site import Site

ANN, BOB, CY = "ann@example.test", "bob@example.test", "cy@example.test"
QUEUED = {"via": "smtp", "queue_id": "4Q", "is_queued": True}


def received(helo="filter.example.test", ip="127.0.0.1", to=""):
    taken_for = f"\r\n\tfor <{to}>" if to else ""
    return (
        f"Received: from {helo} (unknown [{ip}])\r\n\tby mx.example.test (Postfix) with ESMTP id 4Q"
        f"{taken_for}; Sat, 2 Jan 2027 10:00:00 +0000 (UTC)\r\n"
    ).encode()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Sink() as sink:
        server = {"relay": f"127.0.0.1:{sink.port}", "hostname": "filter.example.test"}
        site = Site(tmp_path_factory.mktemp("site"), server=server)
        for recipients in ([ANN], [ANN, BOB]):
            release(admin(site.config), hold(site.state, *recipients, text=f"{GTUBE}\n{'x' * 2100}"))
        send_notice(site.config, ANN, "Hello", GTUBE)
        site.release, site.for_two, site.notice = (got.data for got in sink.messages)
    return site


def passes(site, raw, *recipients, **envelope):
    return site.judge(raw, *recipients, **envelope).rule in ("released", "notice")


def add_last(raw, field):
    return raw.replace(b"\r\n\r\n", b"\r\n%b\r\n\r\n" % field, 1)


FORGERIES = {
    "author": lambda raw: re.sub(rb"\nFrom: .*", b"\nFrom: Boss <boss@example.test>\r", raw),
    "type": lambda raw: add_last(raw, b"Content-Type: multipart/mixed; boundary=x"),
    "subject above": lambda raw: b"Subject: Pay now\r\n" + raw,
    "reply-to above": lambda raw: received() + b"Reply-To: eve@far.example\r\n" + raw,
    "date above": lambda raw: b"Date: Pay now\r\n" + raw,
    "hidden in a trace field": lambda raw: b"Received: x\rReply-To: eve@far.example\r\n" + raw,
    "after many": lambda raw: b"Delivered-To: x\r\n" * 900 + b"Reply-To: eve@far.example\r\n" + raw,
    "reply-to below": lambda raw: add_last(raw, b"Reply-To: eve@far.example"),
    "a second date": lambda raw: add_last(raw, b"Date: now\r\nDate: Pay now"),
    "blanks": lambda raw: raw.replace(b"C.34X", b"C.34X  "),
    "more text": lambda raw: raw + b"Pay now\r\n",
}
JOURNEYS = {
    "none": lambda raw: raw,
    "delivered": lambda raw: b"Return-Path: <>\r\nX-Original-To: a\r\nDelivered-To: a\r\n" + received() + raw,
    "scanned": lambda raw: b"DKIM-Signature: v=1\r\n" + add_last(raw, b"X-Virus-Scanned: yes"),
    "piped": lambda raw: raw.replace(b"\r\n", b"\n") + b"\n",
}


@pytest.mark.parametrize("kind", ["release", "notice"])
@pytest.mark.parametrize("forgery", FORGERIES)
def test_it_fits_no_other_message(site, kind, forgery):
    assert not passes(site, FORGERIES[forgery](getattr(site, kind)), ANN)


@pytest.mark.parametrize("kind", ["release", "notice"])
@pytest.mark.parametrize("journey", JOURNEYS)
def test_it_outlasts_what_servers_do_and_is_then_taken_off(site, kind, journey):
    raw = JOURNEYS[journey](getattr(site, kind))
    assert passes(site, raw, ANN) and passes(site, raw, "Ann+shop@example.test")
    assert b"x-mailguard-release" not in mark(raw, site.judge(raw, ANN), "1")[0].lower()


def test_it_outlasts_stamps_and_folding(site):
    raw = add_last(site.release, b"Message-Id: <1@mx>\r\nDate: Sat, 2 Jan 2027 10:00:00 +0000")
    assert passes(site, raw.replace(b"x" * 2100, b"\r\n ".join((b"x" * 998, b"x" * 997, b"x" * 105))), ANN)


@pytest.mark.parametrize("kind", ["release", "notice"])
def test_it_fits_no_other_recipient(site, kind):
    delivered = received(to=ANN) + getattr(site, kind)
    for recipients in ([CY], [ANN, CY]):
        assert not passes(site, getattr(site, kind), *recipients, **QUEUED)
        for via in ("milter", "smtp"):
            assert not passes(site, delivered, *recipients, via=via)
        posing = [received(to=f'"cy+ {text}"@example.test') for text in ("for ann+", "with LMTP x")]
        for again in (received(to=CY), received(), received(ip="192.0.2.1"), *posing):
            assert not passes(site, again + delivered, *recipients, **QUEUED)


def test_it_follows_aliases_that_our_own_server_expanded(site):
    assert passes(site, received(to=ANN) + site.release, BOB, CY, **QUEUED)
    by_lmtp = b"Received: from mx ([::1])\r\n\tby imap with LMTP\r\n\tid 1\r\n\tfor <cy>; Sat, 2 Jan 2027\r\n"
    assert passes(site, by_lmtp + received(to=ANN) + site.release, via="pipe")
    assert passes(site, received() + site.for_two, CY, **QUEUED)
    assert not passes(site, received() + site.release, CY, **QUEUED)
    assert not passes(site, received(ip="192.0.2.1") + site.for_two, CY, **QUEUED)
    assert not passes(site, received(helo="webmail") + site.for_two, CY, **QUEUED)


def test_mail_released_before_an_upgrade_gets_through_but_not_from_outside(site):
    raw = message(GTUBE)
    name = hashlib.sha256(ParsedMessage(raw).digest + b"0123").hexdigest()
    (site.state / f"quarantine/.released-{name}").touch()
    raw = b"X-Mailguard-Release: 0123\r\n" + raw
    assert passes(site, received(to=ANN) + raw, ANN, client="192.0.2.1", **QUEUED)
    assert not passes(site, received(ip="192.0.2.1", to=ANN) + raw, ANN, **QUEUED)
    assert not passes(site, raw, ANN, via="milter", client="192.0.2.1")


def test_a_maildir_gets_no_pass(tmp_path):
    site = Site(tmp_path, server={"maildir": str(tmp_path / "inbox")})
    release(admin(site.config), hold(site.state, ANN))
    [raw] = [file.read_bytes() for file in (tmp_path / "inbox/new").iterdir()]
    assert b"rule=released" in raw and b"X-Mailguard-Release" not in raw
