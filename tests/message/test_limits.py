"""Messages past the parsing limits are scored on what was read, and delivered whole, in bounded memory."""

import re
import tracemalloc
from pathlib import Path

import pytest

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
        assert re.findall(rb"rule=([\w-]+)", summary) == ([] if last_words == TEXT else [b"gtube"])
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
