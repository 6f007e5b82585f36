import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailguard.message.headers import senders
from mailguard.message.headers.senders import PAST_LIMITS, from_addresses, from_mailboxes

GOOD, EVIL = "good@example.com", "evil@example.net"


def header(*values):
    return [(b"from", value.encode()) for value in values]


@pytest.mark.parametrize(
    ("value", "mailboxes"),
    [
        (f" {GOOD}\r", [("", GOOD)]),
        (f"{GOOD} (Ann)", [("Ann", GOOD)]),
        (f"Example, Inc.\r\n <{GOOD}>", [("Example, Inc.", GOOD)]),
        (f"{GOOD} <{GOOD}>", [(GOOD, GOOD)]),
        (f"{GOOD} <{EVIL}>", [(GOOD, EVIL)]),
        (f'"A \\" <{GOOD}>," <{EVIL}>', [(f'A " <{GOOD}>,', EVIL)]),
        (f"((a) <{GOOD}>) {EVIL}", [(f"(a) <{GOOD}>", EVIL)]),
        (f"=?utf-8?q?M=C3=BCller,_Eva?= <{GOOD}>", [("Müller, Eva", GOOD)]),
        ("Eva @ Müller <eva @ müller.example>", [("Eva @ Müller", "eva@müller.example")]),
        (f'Sad :( 5" <{GOOD}>', [("Sad :( 5", GOOD)]),
        (f'<"{GOOD}"@example.net>', [("", f'"{GOOD}"@example.net')]),
        (f"A <{GOOD}>, B, Inc. <{EVIL}>", [("A", GOOD), ("B, Inc.", EVIL)]),
        (f"{GOOD}, B <{EVIL}>", [("", GOOD), ("B", EVIL)]),
        (f"Team: {GOOD}, {EVIL};", [("", GOOD), ("", EVIL)]),
        (f"<{GOOD}> <{EVIL}>", [("", GOOD), ("", EVIL)]),
        (f"<{GOOD}> {EVIL}", [("", GOOD), ("", EVIL)]),
        (f"A <{GOOD}", [("", GOOD)]),
        (f'"{GOOD}"', [(GOOD, "")]),
    ],
)
def test_authors(value, mailboxes):
    assert from_mailboxes(header(value)) == mailboxes
    assert from_addresses(header(value)) == [address for _, address in mailboxes]


def test_a_second_author_cannot_be_hidden():
    assert from_addresses(header(GOOD, "The Boss")) == [GOOD, ""]
    assert from_addresses(header(f"{GOOD}{' ' * 5000}, {EVIL}")) == [GOOD, PAST_LIMITS]
    assert from_addresses([]) == []


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*(bytes([c]) for c in b'a@<>()"\\,;: []\xff'), b"=?x?q?a?="])).map(b"".join))
def test_any_header_has_an_author(value):
    assert from_mailboxes([(b"from", value)])


NAME_PIECES = st.lists(st.sampled_from([*'"\\<>()[]@,;:. \t\nü', "Ann", '"a, <b@c>"', "x@y"]), max_size=5)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(NAME_PIECES, st.text("a.+=-_@ ", min_size=1, max_size=4), st.sampled_from(["", " ", "\r\n", " x"]))
def test_the_short_cut_for_a_usual_from_agrees_with_the_grammar(name, local, after):
    fields = header(f"{''.join(name)}<{local}@example.com>{after}")
    by_short_cut = from_mailboxes(fields)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(senders, "_USUAL_FROM", re.compile(b"(?!)"))
        assert from_mailboxes(fields) == by_short_cut
