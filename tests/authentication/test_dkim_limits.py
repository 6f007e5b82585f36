import asyncio
import tracemalloc

import pytest

from mailguard.authentication import signed_message
from mailguard.authentication.arc import verify_arc
from mailguard.authentication.dkim import verify_dkim
from mailguard.authentication.signed_message import SignedMessage
from mailguard.core.reason import because
from tests.support.published_keys import PublishedKeys
from tests.support.signing import Signer

HEADER = b"From: Ann <ann@news.example.org>\r\nSubject: Hello\r\n\r\n"
MESSAGE = HEADER + b"Hello.\r\n"
SIGNER = Signer("example.org")
MEGABYTE = 1024 * 1024


def decoys(domain):
    field = SIGNER.signature(MESSAGE, d=domain, s="NUMBER")
    return b"".join(field.replace(b"NUMBER", b"s%d" % number) for number in range(1000))


@pytest.mark.parametrize(
    ("above", "below"),
    [("other.example", None), ("news.example.org", None), ("other.example", "badexample.org")],
)
def test_a_thousand_decoys_cost_five_queries_and_do_not_hide_the_author(above, below):
    keys = PublishedKeys(SIGNER)
    result = keys.dkim(
        decoys(above) + SIGNER.signature(MESSAGE) + (decoys(below) if below else b"") + MESSAGE
    )
    assert [each.domain for each in result.signatures if each.result == "pass"] == ["example.org"]
    assert len(keys.asked) == keys.most_at_once == 5
    assert result.unchecked == (1996 if below else 996)


def test_each_form_of_a_large_body_is_hashed_once_off_the_loop_and_after_dns(monkeypatch):
    hashed, real_hash, keys = [], signed_message.hash_body, PublishedKeys(SIGNER)

    def hash_body(raw, start, relaxed):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        assert keys.asked
        hashed.append(relaxed)
        return real_hash(raw, start, relaxed)

    async def both(message):
        return await asyncio.gather(verify_dkim(message, keys), verify_arc(message, keys))

    monkeypatch.setattr(signed_message, "hash_body", hash_body)
    raw = SIGNER.seal(
        SIGNER.sign(SIGNER.sign(SIGNER.sign(MESSAGE + b"A line.\r\n" * 70_000), c="simple/simple"))
    )
    dkim, arc = asyncio.run(both(SignedMessage(raw)))
    assert [each.result for each in (*dkim.signatures, arc)] == ["pass"] * 4
    assert sorted(hashed) == [False, True]


def test_a_large_message_without_a_signature_is_not_offloaded():
    message = SignedMessage(MESSAGE + b"x" * MEGABYTE, offload=lambda work: pytest.fail("offloaded"))
    assert asyncio.run(verify_dkim(message, PublishedKeys())).result == "none"
    assert asyncio.run(verify_arc(message, PublishedKeys())).result == "none"


@pytest.mark.parametrize(
    ("filler", "result"),
    [(b" \t", "pass"), (b"\n", "pass"), (b" \r\n", "pass"), (b"a ", "fail"), (b"\r", "fail")],
)
def test_a_large_body_is_not_copied(filler, result):
    raw = SIGNER.sign(MESSAGE) + filler * (8 * MEGABYTE // len(filler))
    tracemalloc.start()
    try:
        assert PublishedKeys(SIGNER).dkim(raw).result == result
        assert tracemalloc.get_traced_memory()[1] < 6 * MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "padding", [b"X: " + b"x" * 3 * MEGABYTE + b"\r\n", b"X:\r\n" * 60_000], ids=["long", "many"]
)
def test_a_header_past_the_limits_is_refused_without_a_query(padding):
    keys, raw = PublishedKeys(SIGNER), padding + SIGNER.seal(SIGNER.sign(MESSAGE))
    assert keys.dkim(raw).signatures[0].reason == keys.arc(raw).reason == because("dkim-header-too-large")
    assert keys.asked == []


def test_a_body_with_very_many_runs_of_spaces_passes():
    assert PublishedKeys(SIGNER).dkim(SIGNER.sign(MESSAGE + b"a  " * 100_000 + b"\r\n")).result == "pass"
