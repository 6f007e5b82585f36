import pytest

from mailguard.core.verdict import Decision
from mailguard.message.features.passages import passages_of
from mailguard.message.identity import digest
from mailguard.message.mime.tree import take_apart
from mailguard.message.parsed import ParsedMessage
from tests.support.mail import message
from tests.support.marking import mark

STAMPS = "Date: Tue, 1 Dec 2026 10:00:00 +0000\nMessage-ID: <1@example.org>\n"
BODY = "Hello.\nFrom here on\n>From there\n" + "long " * 300
RAW = message(BODY, "An offer", STAMPS + "Received: from far (far [192.0.2.1]) by mx; Tue\n")
SPAM = Decision("spam", 0.99)


def identity(raw, tag="JUNK:"):
    return digest(raw, take_apart(raw).fields, tag)


def tagged(raw):
    trace = b"Received: from mx by filter (mailguard) with ESMTP; Tue\r\n"
    return b"".join(mark(raw, SPAM, "1", "JUNK:", trace))


DELIVERED = (
    b"Return-Path: <a@example.org>\r\nDelivered-To: b@example.test\r\nX-UID: 5\r\nStatus: RO\r\n"
    b"X-Mozilla-Status: 0001\r\nX-Spam-Level: ***\r\nReceived: from mx by store with LMTP; Tue\r\n"
    b"Received: from localhost (localhost [127.0.0.1]) by mx (Postfix); Tue\r\n"
)


@pytest.mark.parametrize(
    "copy",
    [
        RAW.replace(b"\r\n", b"\n"),
        RAW.replace(b"\r\n", b"\r"),
        RAW + b"\r\n\r\n",
        b"From a@example.org Tue Dec  1 10:00:00 2026\r\n" + RAW,
        b"\xef\xbb\xbf" + RAW,
        RAW.replace(b"\nFrom here", b"\n>From here").replace(b"\n>From there", b"\n>>From there"),
        RAW.replace(b"long long", b"long\r\n long", 1),
        RAW.replace(b"An offer", b"***SPAM*** An\r\n offer"),
        RAW.replace(b"sender@example.org", b"sender@example.org.example.test"),
        DELIVERED + tagged(RAW),
    ],
)
def test_a_stored_copy_is_the_same_message(copy):
    assert identity(copy) == identity(RAW)


@pytest.mark.parametrize(
    ("old", "new"), [(b"<1@", b"<2@"), (b"Hello.", b"Hullo."), (b"An offer", b"A gift"), (b"10:00", b"11:00")]
)
def test_any_real_difference_makes_another_message(old, new):
    assert identity(RAW.replace(old, new)) != identity(RAW)


def test_stamps_that_a_server_adds_after_us_do_not_count():
    bare = b"To: b@example.test\r\n\r\nHello."
    added = STAMPS.encode() + b"From: MAILER-DAEMON\r\n"
    assert identity(added + tagged(bare)) == identity(bare)
    assert identity(bare.replace(b"b@", b"c@")) != identity(bare)


def test_a_delivered_copy_reads_as_it_did_at_the_door():
    assert passages_of(ParsedMessage(DELIVERED + tagged(RAW), "JUNK:")) == passages_of(
        ParsedMessage(RAW, "JUNK:")
    )
