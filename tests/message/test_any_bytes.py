"""No message, however damaged, makes any stage raise, and marking changes none of its body."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.core.verdict import Decision
from mailguard.message.features.passages import passages_of
from mailguard.message.features.tokens import Scan
from mailguard.message.headers.authresults import ResultsEdit, genuine_headers, results_in
from mailguard.message.headers.header import Header
from mailguard.message.headers.senders import answered_message_ids, from_addresses
from mailguard.message.identity import digest
from mailguard.message.parsed import ParsedMessage
from tests.message.html.test_styles import HIDING, SHOWING
from tests.message.mime.test_formats import READ, SIGNED_DATA_START, binary, calendar, properties, winmail
from tests.message.mime.test_kinds import SHOWN, part
from tests.support.marking import mark
from tests.support.shared import read_index

SYNTAX = [
    *rb"""< > </ <!-- --> <style> </style> <p <td> </div> = " ' ; : { } , &# &#x &#xD800; &amp =? ?= ?b? ?q?
    =?utf-7?q?+2AA-?= -- --b * *0*= % %ff ://xn-- ://xn--99999999 hidden style= class=a display:none
    font-size:0 color:#fff .a{display:none} @media{ ; charset= boundary= name=a.eml
    base64 begin ( ) \ @""".split(),
    *(b"\n", b"\r", b"\n\n", b"\r\n", b" ", b"\0", b"\x1b$B", b"\x1b.J\x1bN", b"\xff\xfe", b"\xed\xa0\x80"),
    *(b"\nContent-Type: " + kind for kind in (b"text/html\n", b"message/rfc822\n\n", b"multipart/mixed\n")),
    *(b"\nContent-Transfer-Encoding: " + name for name in (b"base64\n", b"quoted-printable\n", b"uue\n")),
    *(b"\nSubject:", b"\nFrom:", b"\nX-Spam-Flag:", b"\nAuthentication-Results: mx;", b"\nDKIM-Signature:"),
]
CHARSETS = (
    "utf-7 utf-16 utf-32 hz-gb-2312 iso-2022-jp iso-2022-jp-2 iso-2022-kr gbk big5 ibm037 idna hex mbcs"
)


def go_through(raw):
    content = ParsedMessage(raw, "[SPAM]")
    scan = Scan([passages_of(content)])
    results_in(genuine_headers(content.fields, ["mx"], "stored"))
    assert len(scan.spell(scan.bags().keys)) > 0
    assert len(digest(raw, content.fields)) == 16
    from_addresses(content.fields)
    assert all(host.isascii() for host in content.linked_hosts)
    answered_message_ids(content.fields)
    head, rest = mark(raw, Decision("spam", 0.99), "1", "[SPAM]", results=ResultsEdit(["mx"]))
    assert head.startswith(b"X-Mailguard: spam")
    assert head.lower().count(b"\nx-spam-flag:") == 1
    assert rest == raw[Header(raw).end :]


@given(st.lists(st.binary() | st.sampled_from(SYNTAX) | st.text().map(str.encode), max_size=40))
def test_random_bytes(pieces):
    go_through(b"".join(pieces))
    go_through(part(b"".join(pieces), "text/html"))


def test_random_bytes_in_every_charset():
    chance = random.Random(1)
    for charset in CHARSETS.split() * 100:
        pieces = [chance.choice((chance.randbytes(2), chance.choice(SYNTAX))) for _ in range(8)]
        go_through(part(b"".join(pieces), f"text/plain; charset={charset}"))


def test_every_character():
    for start in range(0, 0x110000, 2000):
        go_through(
            part("".join(map(chr, range(start, min(start + 2000, 0x110000)))).encode(errors="replace"))
        )


def mutated(raw, chance):
    for _ in range(chance.randint(1, 8)):
        at, other = chance.randint(0, len(raw)), chance.randint(0, len(raw))
        new = chance.choice((b"", chance.randbytes(2), raw[other : other + 80], *chance.choices(SYNTAX, k=3)))
        raw = raw[:at] + new + raw[at + chance.choice((0, 0, 1, 30)) :]
    return raw


def test_mutated_examples():
    chance = random.Random(2)
    for raw in list(SHOWN.values()) * 15:
        go_through(mutated(raw, chance))


def test_mutated_styles_and_containers():
    chance = random.Random(4)
    pages = [page.encode() for page in HIDING + SHOWING if len(page) < 1000]
    rtf = b"12345678MELA1234{\\rtf1\\ansicpg1251{\\fonttbl{\\f0\\fcharset204 A;}}\\f0\\uc1\\u-9?\\'e0}"
    for page in pages * 15:
        go_through(part(mutated(page, chance), "text/html"))
    for raw in list(READ.values()) * 5:
        go_through(mutated(raw, chance))
    for _ in range(200):
        go_through(binary(mutated(winmail(properties((0x102, 0x1009, rtf))), chance), "application/ms-tnef"))
        go_through(binary(mutated(SIGNED_DATA_START + b"\4\3\nab", chance), "application/pkcs7-mime"))
        go_through(part(mutated(calendar('ORGANIZER;CN="a":b', "URL:a\\,"), chance), "text/calendar"))


@pytest.mark.slow
def test_mutated_real_mail(corpus):
    chance = random.Random(3)
    paths = [path for _, path in read_index(corpus("spamassassin"))[::10]]
    for path in paths + sorted(corpus("mime-suite").glob("*/*.eml")) * 5:
        go_through(mutated(path.read_bytes(), chance))
