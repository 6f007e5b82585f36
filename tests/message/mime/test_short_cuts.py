"""The short cuts for large mail give what the long way gives."""

import binascii
from base64 import encodebytes
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from mailguard.message import lines
from mailguard.message.mime.decoding import from_base64


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=30).map(b"".join)


@settings(derandomize=True, max_examples=500)
@given(made_of(b"QUJD", b"QQ==", b"QUI=", b"R", b"=", b"\n", b"\r\n", b" ") | st.binary().map(encodebytes))
def test_base64_decodes_the_same_with_a_stray_character_after_it(data):
    assert from_base64(data) == from_base64(data + b"!")


def test_sound_base64_is_not_taken_apart_in_search_of_damage():
    with mock.patch.object(binascii, "a2b_base64", side_effect=AssertionError):
        assert from_base64(encodebytes(bytes(range(256)))) == bytes(range(256))


@settings(derandomize=True, max_examples=500)
@given(made_of(b"\n--b", b"\n--", b"-", b"\n", b"b", b"AAAAAAA"), st.integers(0, 20), st.integers(0, 20))
def test_a_boundary_is_found_wherever_the_steps_fall(raw, start, short_by):
    end = max(len(raw) - short_by, 0)
    with mock.patch.object(lines, "STEP", 5):
        assert lines.find_boundary(raw, b"\n--b", start, end) == raw.find(b"\n--b", start, end)
