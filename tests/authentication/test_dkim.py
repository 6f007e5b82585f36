import asyncio
import base64
import contextlib

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from mailguard.authentication import keys
from mailguard.authentication.dkim import MAX_SIGNATURES, verify_dkim
from mailguard.authentication.dns import Resolver
from mailguard.authentication.signed_message import SignedMessage
from tests.support.dns import DnsServer, txt
from tests.support.published_keys import PublishedKeys
from tests.support.signing import FORMS, Signer

MESSAGE = (
    b"From: Ann <ann@example.org>\r\nTo: bob@example.net\r\nSubject: Two  lines\r\n\tof it\r\n\r\nHello. \r\n"
)
NOW = 1_800_000_000
RSA, ED25519 = Signer("example.org"), Signer("example.org", "ed", "ed25519")
KEY = RSA.record.partition("p=")[2]

RFC_8463_MESSAGE = b"""\
DKIM-Signature: v=1; a=ed25519-sha256; c=relaxed/relaxed;
 d=football.example.com; i=@football.example.com;
 q=dns/txt; s=brisbane; t=1528637909; h=from : to :
 subject : date : message-id : from : subject : date;
 bh=2jUSOH9NhtVGCQWNr9BrIAPreKQjO6Sn7XIkfJVOzv8=;
 b=/gCrinpcQOoIfuHNQIbq4pgh9kyIK3AQUdt9OdqQehSwhEIug4D11Bus
 Fa3bT3FY5OsU7ZbnKELq+eXdp1Q1Dw==
DKIM-Signature: v=1; a=rsa-sha256; c=relaxed/relaxed;
 d=football.example.com; i=@football.example.com;
 q=dns/txt; s=test; t=1528637909; h=from : to : subject :
 date : message-id : from : subject : date;
 bh=2jUSOH9NhtVGCQWNr9BrIAPreKQjO6Sn7XIkfJVOzv8=;
 b=F45dVWDfMbQDGHJFlXUNB2HKfbCeLRyhDXgFpEL8GwpsRe0IeIixNTe3
 DhCVlUrSjV4BwcVcOF6+FF3Zo9Rpo1tFOeS9mPYQTnGdaSGsgeefOsk2Jz
 dA+L10TeYt9BgDfQNZtKdN1WO//KgIqXP7OdEFE4LjFYNcUxZQ4FADY+8=
From: Joe SixPack <joe@football.example.com>
To: Suzie Q <suzie@shopping.example.net>
Subject: Is dinner ready?
Date: Fri, 11 Jul 2003 21:00:37 -0700 (PDT)
Message-ID: <20030712040037.46341.5F8J@football.example.com>

Hi.

We lost the game.  Are you hungry yet?

Joe.
"""
RFC_8463_KEYS = {
    "brisbane._domainkey.football.example.com": [
        "v=DKIM1; k=ed25519; p=11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo="
    ],
    "test._domainkey.football.example.com": [
        "v=DKIM1; k=rsa; p=MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQDkHlOQoBTzWRiGs5V6NpP3idY6Wk08a5qhdR6wy5bd"
        "OKb2jLQiY/J16JYi0Qvx/byYzCNb3W91y3FutACDfzwQ/BC/e/8uBsCR+yz1Lxj+PL6lHvqMKrM3rG4hstT5QjvHO9PzoxZyVY"
        "LzBfO2EeC3Ip3G+2kryOTIKT+l/K4w3QIDAQAB"
    ],
}


def verified(raw, records=()):
    (signature,) = PublishedKeys(RSA, ED25519, records=records).dkim(raw, NOW).signatures
    return signature


def encoded(public_key, form=PublicFormat.SubjectPublicKeyInfo):
    return base64.b64encode(public_key.public_bytes(Encoding.DER, form)).decode()


def made_up_key(bits, exponent=65537):
    return encoded(rsa.RSAPublicNumbers(exponent, 2 ** (bits - 1) + 1).public_key())


def test_the_example_of_rfc_8463():
    assert [
        tuple(map(str, each))
        for each in PublishedKeys(records=RFC_8463_KEYS).dkim(RFC_8463_MESSAGE).signatures
    ] == [
        ("pass", "football.example.com", "brisbane", "/gCrinpc", "Signed by football.example.com."),
        ("pass", "football.example.com", "test", "F45dVWDf", "Signed by football.example.com."),
    ]


@pytest.mark.parametrize("form", [*FORMS, "relaxed", None])
@pytest.mark.parametrize("signer", [RSA, ED25519], ids=["rsa", "ed25519"])
def test_a_message_passes_however_it_was_saved(signer, form):
    wire = signer.sign(MESSAGE, c=form)
    file = wire.replace(b"\r\n", b"\n")
    mbox = b"From ann@example.org Fri Jan 15 08:00:00 2027\n" + file + b"\n"
    for raw in (wire, file, mbox, b"\xef\xbb\xbf" + file, wire.replace(b"\r\n", b"\n", 3), wire[:-2]):
        assert verified(raw).result == "pass"
    assert (
        str(verified(wire.replace(b"Hello", b"Jello")).reason) == "The body is not the one that was signed."
    )
    assert verified(wire.replace(b"Two", b"Ten")).result == "fail"


@pytest.mark.parametrize("form", FORMS)
def test_only_the_relaxed_forms_forgive_white_space(form):
    signed = RSA.sign(MESSAGE, c=form)
    in_header = verified(signed.replace(b"Subject: Two  lines\r\n\t", b"SUBJECT :Two lines "))
    assert (in_header.result == "pass") == form.startswith("relaxed")
    assert (verified(signed.replace(b"Hello. ", b"Hello.")).result == "pass") == form.endswith("relaxed")


@pytest.mark.parametrize(
    ("tags", "result", "reason"),
    [
        ({"a": "rsa-sha1"}, "policy", "SHA-1"),
        ({"a": "rsa-sha512"}, "neutral", "unknown algorithm"),
        ({"v": 2}, "neutral", "version"),
        ({"v": None}, "neutral", "version"),
        ({"c": "relaxed/"}, "neutral", "canonicalisation"),
        ({"q": "http"}, "neutral", "not kept in DNS"),
        ({"q": "http:dns/txt", "new_tag": "x"}, "pass", ""),
        ({"d": None}, "neutral", "domain"),
        ({"d": "example..org"}, "neutral", "domain"),
        ({"d": "EXAMPLE.org", "s": "Mail"}, "pass", "by example.org."),
        ({"s": ".".join(["s" * 60] * 4)}, "neutral", "selector"),
        ({"s": "other"}, "permerror", "no key at other._domainkey.example.org"),
        ({"bh": None}, "neutral", "bh="),
        ({"h": "to:subject"}, "permerror", "From"),
        ({"h": None}, "permerror", "From"),
        ({"h": "From:dkim-signature"}, "pass", ""),
        ({"i": "ann@news.Example.org"}, "pass", ""),
        ({"i": "@badexample.org"}, "permerror", "identity"),
        ({"i": "example.org"}, "permerror", "identity"),
        ({"t": NOW - 9000, "x": NOW + 1}, "pass", ""),
        ({"x": NOW - 301}, "policy", "expired"),
        ({"t": NOW + 9, "x": NOW + 1}, "neutral", "before it was made"),
        ({"t": NOW + 12 * 3600}, "pass", ""),
        ({"t": NOW + 48 * 3600}, "policy", "future"),
        ({"t": "-1"}, "neutral", "not a number"),
        ({"x": "9" * 5000}, "neutral", "not a number"),
        ({"l": 8}, "pass", ""),
        ({"l": 7}, "policy", "unsigned"),
        ({"l": 0}, "policy", "unsigned"),
        ({"l": 9}, "fail", "body"),
        ({"z": "1; z=2"}, "neutral", "malformed"),
    ],
)
def test_tags_of_a_signature(tags, result, reason):
    signature = verified(RSA.sign(MESSAGE, **tags))
    assert signature.result == result
    assert reason in str(signature.reason)


@pytest.mark.parametrize(
    ("record", "result", "reason"),
    [
        (f"p={KEY}", "pass", ""),
        (f"v=DKIM1; h=sha1 : sha256; s=email; n=a note; t=s; p={KEY[:99]} {KEY[99:]}; ", "pass", ""),
        (f"p={encoded(RSA.key.public_key(), PublicFormat.PKCS1)}", "pass", ""),
        (f"v=DKIM1;; k=rsa; ; p={KEY};;", "pass", ""),
        ("v=DKIM1; p=", "permerror", "revoked"),
        ("v=spf1 -all", "permerror", "malformed"),
        (f"v=DKIM2; p={KEY}", "permerror", "malformed"),
        (f"h=sha1; p={KEY}", "permerror", "SHA-256"),
        (f"s=tlsrpt; p={KEY}", "permerror", "not for mail"),
        (f"k=dsa; p={KEY}", "permerror", "unknown type"),
        (f"k=ed25519; p={KEY}", "permerror", "damaged"),
        (f"p={KEY[:200]}", "permerror", "damaged"),
        (f"p={encoded(ED25519.key.public_key())}", "permerror", "damaged"),
        (ED25519.record, "permerror", "another algorithm"),
        (f"p={made_up_key(1023)}", "policy", "only 1023 bits"),
        (f"p={made_up_key(4096)}", "fail", "another key"),
        (f"p={made_up_key(8193)}", "policy", "too large"),
        (f"p={made_up_key(2048, 2**1000 + 1)}", "policy", "too large"),
    ],
    ids=lambda value: value[:12] if "=" not in value else "",
)
def test_tags_of_a_key(record, result, reason):
    signature = verified(RSA.sign(MESSAGE), {RSA.name: [record]})
    assert signature.result == result
    assert reason in str(signature.reason)


def test_only_an_rsa_key_reaches_the_loader(monkeypatch):
    monkeypatch.setattr(
        keys, "load_der_public_key", lambda data: pytest.fail("some kinds take seconds to load")
    )
    other_kind = encoded(ec.generate_private_key(ec.SECP256R1()).public_key())
    assert verified(RSA.sign(MESSAGE), {RSA.name: [f"p={other_kind}"]}).result == "permerror"


def test_a_strict_key_does_not_sign_for_subdomains():
    strict = {RSA.name: [f"t=x:s; p={KEY}"]}
    assert verified(RSA.sign(MESSAGE, i="@news.example.org"), strict).result == "permerror"
    assert verified(RSA.sign(MESSAGE, i="ann@example.org"), strict).result == "pass"


def test_a_key_under_test_is_as_no_signature():
    for raw in (RSA.sign(MESSAGE), RSA.sign(MESSAGE) + b"More."):
        assert verified(raw, {RSA.name: [f"t=s:y; p={KEY}"]}).result == "none"


def test_a_stray_record_beside_the_key_changes_nothing():
    for records in (["v=spf1 -all", RSA.record], [RSA.record, "v=spf1 -all"]):
        assert verified(RSA.sign(MESSAGE), {RSA.name: records}).result == "pass"
        assert verified(RSA.sign(MESSAGE).replace(b"Two", b"Ten"), {RSA.name: records}).result == "fail"


def test_a_dns_failure_is_temporary():
    assert verified(RSA.sign(MESSAGE), {RSA.name: None}).result == "temperror"


@pytest.mark.parametrize(("name", "label"), [("Bücher", "xn--bcher-kva"), ("straße", "xn--strae-oqa")])
def test_a_domain_in_utf_8_is_looked_up_and_reported_in_ascii(name, label):
    signed = RSA.sign(MESSAGE, d=f"{name}.example")
    signature = verified(signed, {f"mail._domainkey.{label}.example": [RSA.record]})
    assert signature[:2] == ("pass", f"{label}.example")


def test_fields_are_taken_from_the_bottom_and_may_be_absent():
    signed = RSA.sign(b"Cc: upper\r\nCc: lower\r\n" + MESSAGE, h="from:cc:cc:reply-to")
    assert verified(b"Cc: unsigned\r\n" + signed).result == "pass"
    assert verified(signed.replace(b"Cc: upper\r\nCc: lower", b"Cc: lower\r\nCc: upper")).result == "fail"
    assert verified(b"Reply-To: thief@example.com\r\n" + signed).result == "fail"


@pytest.mark.parametrize(
    "added",
    [
        b"From: boss@example.org\r\n",
        b"fROM \t: boss@example.org\r\n",
        b"From : boss@example.org\r\n",
        b"X-Note: a\rFrom: boss@example.org\r\n",
        b"X-Note: a\r\rPlease pay.\r\n",
        b"X-Note: a\r\nPlease pay.\r\n",
        b" From: boss@example.org\r\n",
    ],
)
def test_unsigned_text_that_could_be_shown_as_from_or_body_never_passes(added):
    assert verified(added + RSA.sign(MESSAGE)).result == "policy"


def test_text_added_after_a_signed_length_never_passes():
    assert verified(RSA.sign(MESSAGE, l=8) + b"Please pay.\r\n").result == "policy"


def test_any_passing_signature_makes_the_message_pass():
    result = PublishedKeys(RSA).dkim(ED25519.sign(RSA.sign(MESSAGE)))
    assert [each.result for each in result.signatures] == ["permerror", "pass"]
    assert result.result == "pass"


@pytest.mark.parametrize(
    "raw", [b"", MESSAGE, b"\r\n" + RSA.sign(MESSAGE), b"X-DKIM-Signature: 1\r\n" + MESSAGE]
)
def test_a_message_without_a_signature_asks_nothing(raw):
    published = PublishedKeys(RSA)
    assert (published.dkim(raw).result, published.asked) == ("none", [])


@pytest.mark.slow
def test_keys_come_from_a_real_dns_server():
    signed = ED25519.sign(RSA.sign(RSA.sign(RSA.sign(MESSAGE, d="broken.example"), s="absent")))

    async def verify(address):
        with contextlib.closing(Resolver([address])) as resolver:
            return await verify_dkim(SignedMessage(signed), resolver.lookups(5, MAX_SIGNATURES))

    with DnsServer(
        {each.name: txt(each.record) for each in (RSA, ED25519)}, failing=["broken.example"]
    ) as server:
        result = asyncio.run(verify(server.address))
    assert [each.result for each in result.signatures] == ["pass", "pass", "permerror", "temperror"]
