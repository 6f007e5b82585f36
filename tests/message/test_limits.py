"""Messages past the parsing limits are scored on what was read, and delivered whole, in bounded memory."""

import re
import struct
import tracemalloc
from pathlib import Path

import pytest

from tests.message.mime.test_formats import (
    SIGNED_DATA_START,
    attribute,
    binary,
    properties,
    rtf,
    tnef,
    winmail,
)
from tests.message.mime.test_kinds import html, multi, part
from tests.message.test_any_bytes import go_through
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, train_on_samples
from tests.support.monsters import MONSTERS, TEXT
from tests.support.shared import program
from tests.support.sink import Sink
from tests.support.smtp import send, verdict_of, without_our_headers

MB = 1024 * 1024


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    state = train_on_samples(folder / "state", folder)
    cap = (program("prlimit"), f"--data={300 * MB}")
    with Sink() as sink, Daemon(folder, relay=sink.port, state_dir=state, wrapper=cap) as daemon:
        yield daemon, sink


@pytest.mark.parametrize("name", MONSTERS)
def test_a_monster_is_read_to_its_end_and_delivered_whole(site, name):
    daemon, sink = site
    for last_words in (TEXT, GTUBE.encode() + b"\r\n"):
        sink.reset()
        raw = MONSTERS[name]().replace(TEXT, last_words)
        assert send(daemon.port, raw).startswith("250")
        [arrived] = sink.wait_for(1)
        assert without_our_headers(arrived.data) == raw
        summary = arrived.data.partition(b"\r\n")[0]
        assert verdict_of(summary) != "untrained"
        # Its words decide, which they may do by the rule `unfamiliar`.
        rules = [rule for rule in re.findall(rb"rule=([\w-]+)", summary) if rule != b"unfamiliar"]
        assert rules == ([] if last_words == TEXT else [b"gtube"])
    for pid in daemon.children():
        assert int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) < 300 * 1024


PAGE = b"Content-Type: text/html\n\n"
# Each would take hours if a pattern were quadratic, or a hundred times its size if its pieces were all kept.
REPEATS = {
    "forged headers": (b"", b"X-Spam-Flag: a forged value\nKept: a value in between\n"),
    "folds": (b"X-Spam-Flag:", b"\n "),
    "blank subject": (b"Subject:", b" "),
    "blank parameter": (b"Content-Type: a/b; c=d", b" "),
    "quoted From": (b"\n", b">From\n"),
    "base64 padding": (b"Content-Transfer-Encoding: base64\n\n", b"AAA="),
    "padded soft breaks": (b"Content-Transfer-Encoding: quoted-printable\n\n", b"a= \n"),
    "flowed lines": (b"Content-Type: text/plain; delsp=yes\n\n", b"a \n"),
    "false boundaries": (b"Content-Type: multipart/mixed; boundary=b\n\n", b"--bb\n"),
    "attached messages": (b"", b"Content-Type: message/rfc822\n\n"),
    "open tags": (PAGE, b"<"),
    "open quotes": (PAGE, b'<a b="'),
    "open titles": (PAGE, b"<title>"),
    "attributes": (PAGE + b"<a ", b"="),
    "entities": (PAGE, b"&a"),
    "rules": (PAGE + b"<style>", b"a,.b{display:none}"),
    "hidden elements": (PAGE, b"<b hidden>a</b>"),
    "colours": (PAGE, b"<p style='color:red;background:red'>a"),
    "calendar lines": (b"Content-Type: text/calendar\n\n", b"URL:a\n"),
    "calendar parameters": (b"Content-Type: text/calendar\n\nURL", b";a=b"),
    "armour": (b"\n", b"-----BEGIN PGP "),
    "armoured lines": (b"\n-----BEGIN PGP MESSAGE", b"\n" + b"A" * 64),
    "wrapped links": (b"\n", b"http://a.example/?u="),
    "accents": (b"\na", "\u0301\u0316".encode()),
    "ligatures": (b"\n", "\ufdfa".encode()),
}


@pytest.mark.parametrize("name", REPEATS)
def test_endless_repeats_take_bounded_memory(name):
    start, unit = REPEATS[name]
    raw = start + unit * (3 * MB // len(unit))
    tracemalloc.start()
    try:
        go_through(raw)
        assert tracemalloc.get_traced_memory()[1] < 60 * MB
    finally:
        tracemalloc.stop()


def styled(sheet, body=b"<p class=a>x"):
    return html(b"<style>.a{display:none}" + sheet + b"</style>" + body)


def nested_tnef():
    data = bytes(100_000)
    for _ in range(100):
        data = winmail(attribute(0x9002, b""), attribute(0x800F, data))
    return binary(data, "application/ms-tnef")


def rtf_of(unit):
    return rtf(b"{\\rtf1" + unit * (60_000 // len(unit)), compressed=False)


COUNTLESS = struct.pack("<I", 0xFFFFFFFF)
# Each would take hours, or overflow the stack, if its parser did all that it asks.
TRAPS = {
    "descendant selectors": lambda: styled(b"i " + b"div " * 30 + b".a{color:red}", b"<div class=a>x" * 300),
    "sibling selectors": lambda: styled(b"i" + b"~p" * 30 + b"{display:none}", b"<p class=a>x</p>" * 9000),
    "rules for every element": lambda: styled(b"*{color:red}" * 3000, b"<p class=a>x</p>" * 9000),
    "nested blocks": lambda: styled(b"@media a{" * 5000),
    "nested selectors": lambda: styled(b":not(" * 3000 + b"a" + b")" * 3000 + b"{color:red}"),
    "nested values": lambda: html(b"<p style='display:none;color:" + b"(" * 3000 + b"'>x"),
    "endless number": lambda: styled(b"p{color:rgb(" + b"9" * 9000 + b")}p{color:hsl(1e999,1%,1%)}"),
    "misnested tags": lambda: html(b"<p hidden>" + b"<b a>" * 300 + b"<p>x" * 30_000),
    "many sheets": lambda: multi(*[styled(b".b%d{color:red}" % n * 500) for n in range(200)]),
    "TNEF counts": lambda: tnef(attribute(0x9003, COUNTLESS + b"\3\x10\0\0" + COUNTLESS) * 1000),
    "nested TNEF": nested_tnef,
    "RTF bomb": lambda: tnef(
        properties((0x102, 0x1009, b"12345678LZFu1234" + (b"\xff" + b"\0\x0f" * 8) * 99_999))
    ),
    "RTF fonts": lambda: rtf_of(b"{\\fonttbl\\f1\\fcharset1"),
    "RTF without groups": lambda: rtf_of(b"\\f1"),
    "RTF links": lambda: rtf_of(b'{\\field{\\*\\fldinst{HYPERLINK "a"}}{ '),
    "RTF pictures": lambda: rtf_of(b"\\pict\\bin"),
    "signed crumbs": lambda: binary(SIGNED_DATA_START + b"\4\1a" * 700_000, "application/pkcs7-mime"),
    "signed nesting": lambda: binary(SIGNED_DATA_START + b"\x24\x80" * MB, "application/pkcs7-mime"),
    "many calendars": lambda: multi(*[part(b"URL:a\n" * 300, "text/calendar")] * 1500),
}


@pytest.mark.parametrize("name", TRAPS)
def test_traps_for_parsers_are_left_in_time(name):
    go_through(TRAPS[name]())
