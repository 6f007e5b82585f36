import re

import dkim
import pytest

from mailguard.authentication.arc import ArcSet
from tests.support.published_keys import PublishedKeys
from tests.support.signing import Signer

MESSAGE = b"From: Ann <ann@example.org>\r\nTo: talk@list.example\r\nSubject: Hello\r\n\r\nHello.\r\n"
LIST, FORWARDER = Signer("list.example"), Signer("forwarder.example")
ONCE = LIST.seal(MESSAGE, "dmarc=pass header.from=example.org")
TWICE = FORWARDER.seal(ONCE + b"A footer.\r\n", "dmarc=fail")


def validated(raw, records=()):
    return PublishedKeys(LIST, FORWARDER, records=records).arc(raw)


def field(raw, name):
    return re.search(rb"(?m)^%b:.*\n(?:[ \t].*\n)*" % name, raw)[0]


def sealed_with(message_signature=(), seal=()):
    """One set, truly signed, with these tags changed."""
    raw = b"ARC-Authentication-Results: i=1; list.example; none\r\n" + MESSAGE
    raw = LIST.signature(raw, "ARC-Message-Signature", **{"v": None, "i": 1, **dict(message_signature)}) + raw
    tags = {"i": 1, "cv": "none", "a": "rsa-sha256", "d": LIST.domain, "s": LIST.selector, **dict(seal)}
    return LIST.signed_field(raw, "ARC-Seal", tags, "arc-authentication-results:arc-message-signature") + raw


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"])
def test_a_chain_gives_what_each_sealer_saw(line_end):
    result = validated(TWICE.replace(b"\r\n", line_end))
    assert result.result == "pass"
    assert result.sets == (
        ArcSet(1, "list.example", "list.example; dmarc=pass header.from=example.org; arc=none"),
        ArcSet(2, "forwarder.example", "forwarder.example; dmarc=fail; arc=pass"),
    )


@pytest.mark.parametrize("raw", [b"", MESSAGE, b"X-Search-Terms: arc-seal\r\n" + MESSAGE])
def test_no_chain(raw):
    assert validated(raw).result == "none"


BROKEN = {
    "body": TWICE + b"More.\r\n",
    "subject": TWICE.replace(b"Subject: Hello", b"Subject: Pay"),
    "first results": TWICE.replace(b"header.from=example.org", b"header.from=example.com"),
    "last results": TWICE.replace(b"dmarc=fail", b"dmarc=pass"),
    "resealed after a change": FORWARDER.seal(ONCE.replace(b"dmarc=pass", b"dmarc=none")),
    "sealed as failed": FORWARDER.seal(ONCE, chain="fail"),
    "gap": TWICE.replace(b"i=2", b"i=3"),
    **{
        f"{name.decode()} {fault}": TWICE.replace(field(ONCE, name), field(ONCE, name) * count)
        for name in (b"ARC-Seal", b"ARC-Message-Signature", b"ARC-Authentication-Results")
        for fault, count in (("missing", 0), ("repeated", 2))
    },
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_chain_fails_here_and_in_dkimpy(fault):
    keys = PublishedKeys(LIST, FORWARDER)
    assert dkim.arc_verify(TWICE, dnsfunc=keys.dnsfunc)[0] == dkim.CV_Pass
    assert dkim.arc_verify(BROKEN[fault], dnsfunc=keys.dnsfunc)[0] != dkim.CV_Pass
    result = keys.arc(BROKEN[fault])
    assert (result.result, result.sets, result.is_temporary) == ("fail", (), False)


@pytest.mark.parametrize(
    ("message_signature", "seal", "reason"),
    [
        ({}, {}, "is whole"),
        ({"c": "simple/simple"}, {"new": "tag"}, "is whole"),
        ({"h": "subject"}, {}, "From"),
        ({"h": "from:arc-seal"}, {}, "covers a seal"),
        ({"l": 2}, {}, "unsigned"),
        ({"x": 5}, {}, "expired"),
        ({"a": "rsa-sha1"}, {}, "SHA-1"),
        ({}, {"a": "rsa-sha1"}, "SHA-1"),
        ({}, {"cv": "pass"}, "Seal 1"),
        ({}, {"cv": None}, "Seal 1"),
        ({}, {"h": "from"}, "h="),
        ({}, {"i": 0}, "misnumbered"),
        ({}, {"d": FORWARDER.domain}, "another key"),
    ],
)
def test_tags(message_signature, seal, reason):
    result = validated(sealed_with(message_signature, seal))
    assert reason in str(result.reason)
    assert result.result == ("pass" if reason == "is whole" else "fail")


def test_a_second_from_breaks_the_chain():
    assert validated(b"From: boss@example.org\r\n" + ONCE).result == "fail"


def test_a_dns_failure_is_marked_only_if_nothing_else_is_wrong():
    silent = {FORWARDER.name: None}
    assert validated(TWICE, silent).result == "fail"
    assert validated(TWICE, silent).is_temporary
    assert not validated(BROKEN["first results"], silent).is_temporary


def test_a_trusted_sealer_is_not_believed_through_an_untrusted_one():
    result = validated(TWICE)
    assert result.believable_sets(lambda sealer: sealer == LIST.domain) == ()
    assert result.believable_sets(lambda sealer: sealer == FORWARDER.domain) == result.sets[1:]
    assert result.believable_sets(lambda sealer: True) == result.sets


def test_queries_are_bounded():
    sealers = [Signer(f"hop{number}.example", bits=1024) for number in range(11)]
    raw = MESSAGE
    for sealer in sealers[:10] + sealers[:2]:
        raw = sealer.seal(raw)
    keys = PublishedKeys(*sealers)
    assert len(keys.arc(raw).sets) == 12
    assert "more than 10 keys" in str(keys.arc(sealers[10].seal(raw)).reason)
    assert "more than 50 sets" in str(keys.arc(field(ONCE, b"ARC-Seal") * 1000 + ONCE).reason)
    assert len(keys.asked) == keys.most_at_once == 10
