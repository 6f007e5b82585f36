"""Agreement with dkimpy on generated mail, and results in place of errors on any input."""

import dkim
from dkim.canonicalization import Relaxed, Simple
from hypothesis import given
from hypothesis import strategies as st

from mailguard.authentication.signed_message import canonical_body
from tests.support.published_keys import PublishedKeys
from tests.support.signing import FORMS, Signer

SIGNER, SEALER = Signer("example.org", "ed", "ed25519"), Signer("list.example")
KEYS = PublishedKeys(SIGNER, SEALER)
NAMES = ["to", "Cc", "SUBJECT", "x-a"]
SEALED = SEALER.seal(
    SIGNER.sign(b"From: a@example.org\r\n\r\nHello.\r\n", t=1, x=2**40, l=8, i="@example.org")
)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=20).map(b"".join)


bodies = made_of(b"a", b"\xe9", b" ", b"\t", b"\r\n", b"\n", b"\r", b"\0", b"\f", b".").map(
    lambda text: text + b"\r\n"
)
values = made_of(b"a", b"B", b"\xe9", b" ", b"\t", b"\r\n ", b"\r\n\t", b":", b";", b"b=")
fields = st.tuples(st.sampled_from(NAMES), values).map(
    lambda field: b"%b:%b\r\n" % (field[0].encode(), field[1])
)
headers = st.lists(fields, max_size=5).map(b"".join)
noise = made_of(*(bytes([byte]) for byte in b";=:@. \r\n\0\xff\xc3\xa99b"), b"b=", b"\r\n ", b"xn--")


@given(bodies, st.booleans(), st.integers(1, 50))
def test_the_canonical_body_is_dkimpys_wherever_the_steps_fall(body, relaxed, step):
    with_crlf = body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    expected = (Relaxed if relaxed else Simple).canonicalize_body(with_crlf)
    assert b"".join(canonical_body(body, 0, relaxed, step)) == expected


@given(
    headers, bodies, st.sampled_from(FORMS), st.lists(st.sampled_from(NAMES)), headers, made_of(b" ", b"\r\n")
)
def test_verdicts_agree_with_dkimpy(header, body, form, names, added_fields, added_text):
    message = b"From: a@example.org\r\n" + header + b"\r\n" + body
    signed = SIGNER.sign(message, c=form, h=":".join(["from", *names]))
    assert KEYS.dkim(signed).result == "pass"
    changed = added_fields + signed + added_text + b"\r\n"
    assert (KEYS.dkim(changed).result == "pass") == dkim.verify(changed, dnsfunc=KEYS.dnsfunc)


@given(st.integers(0, len(SEALED)), st.integers(0, 9), noise)
def test_a_damaged_message_gets_a_result_that_is_safe_in_a_header(at, cut, added):
    raw = SEALED[:at] + added + SEALED[at + cut :]
    text = str(KEYS.arc(raw).reason) + "".join("".join(map(str, each)) for each in KEYS.dkim(raw).signatures)
    assert text.isascii() and text.isprintable() and ";" not in text


@given(st.integers(0, len(SEALER.record)), noise | made_of(b"AAAA", b"////", b"MIIB"))
def test_a_damaged_key_gets_a_result(at, added):
    record = SEALER.record[:at] + added.decode("latin-1") + SEALER.record[at + len(added) :]
    result = PublishedKeys(records={SEALER.name: [record]}).arc(SEALED).result
    assert result == "fail" or record.endswith(SEALER.record[-350:])
