"""Token keys are stored in lessons, so they may never change."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mailguard.message.features.tokens import Scan
from tests.support import token_keys as reference

PASSAGES = [(b"subject", b"Win!"), (b"body", "Win FREE café!!".encode())]
KEYS_OF_0_1_0 = {
    "subject:win": 0x6B12C64B09BA84F0,
    "win": 0x3E530CC5BE0DB424,
    "free": 0x44133CD6E2A86CD6,
    "café": 0x25A71AB0725241A6,
    "!!": 0x9D430FD1B29AD21F,
    "Win": 0xA064757CC147C832,
    "FREE": 0xDA24456F9DE210C3,
    "win free": 0x7806CB6C77EED20A,
    "free café": 0x7BBABE5F9E886694,
    "café !!": 0xFDE131EE4E3DE91D,
    "subject:": 0x338B8F1419604A42,
    "body:": 0x404AEDBBEADB2EEC,
}

words = st.one_of(
    st.binary(max_size=6),
    st.text("aBZ9é!$ \n\x7f", max_size=8).map(str.encode),
    st.builds(bytes.__mul__, st.sampled_from([b"a", b"Z", b"!", b"\xff"]), st.integers(59, 61)),
)
passages = st.tuples(
    st.sampled_from([b"body", b"body", b"subject", b"url"]), st.lists(words, max_size=8).map(b" ".join)
)


def test_the_keys_are_those_that_stores_hold():
    assert {text: key for key, text in Scan([PASSAGES]).spellings().items()} == KEYS_OF_0_1_0
    assert reference.token_counts(PASSAGES) == dict.fromkeys(KEYS_OF_0_1_0.values(), 1)


def assert_agree(messages):
    bags = Scan(messages).bags()
    for message, span in zip(messages, bags.spans(), strict=True):
        counts = dict(zip(bags.keys[span].tolist(), bags.uses[span].tolist(), strict=True))
        assert counts == reference.token_counts(message)


@given(st.lists(st.lists(passages, min_size=1, max_size=4), min_size=1, max_size=3))
@example([[(b"body", b"A")], [(b"body", b"")], [(b"body", b"b")]])
def test_the_arrays_agree_with_the_reference(messages):
    assert_agree(messages)


@pytest.mark.parametrize("place", [b"body", b"from"])
def test_they_agree_on_every_byte_and_past_the_paired_words(place):
    every_byte = b" ".join(b"A%cb %c" % (code, code) for code in range(256))
    assert_agree([[(place, every_byte)], [(place, b" ".join(b"w%d" % n for n in range(450)))]])
