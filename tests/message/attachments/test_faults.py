"""A reader that fails costs its own part, which is then `unreadable`. All else is read."""

import gzip
import importlib
from pathlib import Path

import pytest

from mailguard.message.attachments.listing import attachments_of
from mailguard.message.attachments.walk import Walk
from mailguard.message.parsed import ParsedMessage
from tests.message.mime.test_formats import ARMOUR, attached_file, calendar, properties, rtf, signed, tnef
from tests.support.files import PROGRAM, archived, compound, part, pdf, rar, with_parts, word, zipped

SAMPLES = Path(__file__).parent / "samples"
ARCHIVE = part(zipped({"a": "b"}), "a.zip")
# The function that fails, and a part that needs it.
READERS = {
    "message.mime.containers.read_tnef": tnef(attached_file(b"a", b"b")).decode(),
    "message.mime.rtf.read_rtf": rtf(rb"{\rtf1 words}").decode(),
    "message.mime.containers.signed_content": signed(b"\nwords").decode(),
    "message.mime.calendars.read_calendar": part(calendar("SUMMARY:words"), "a.ics"),
    "message.mime.tree._Parser._attached_message": part(b"Subject: words\n\nwords", "a.eml"),
    "message.mime.tree.repair_header": "Content-Type: text/plain\nno field\n\nwords",
    "message.mime.armour.without_armour": "\n" + ARMOUR.decode(),
    "message.parsed.read_html": "Content-Type: text/html\n\n<p>words",
    "message.mime.decoding._from_uuencode": "Content-Transfer-Encoding: x-uuencode\n\nwords",
    "message.attachments.formats._is_tiny": part(b"GIF89a", "a.gif"),
    "message.attachments.sandbox.examine": ARCHIVE,
    "message.attachments.sandbox._free_jailer": ARCHIVE,
    "message.attachments.sandbox._decoded": ARCHIVE,
}


def fail(*_):
    raise RuntimeError("a fault")


def problems(message):
    return {file.problem for file in attachments_of(message)} - {""}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_fails(reader, monkeypatch):
    raw = with_parts(READERS[reader], "\nLast words", part(PROGRAM, "last"), text="First words")
    assert problems(ParsedMessage(raw)) == set()
    monkeypatch.setattr(f"mailguard.{reader}", fail)
    message = ParsedMessage(raw)
    assert problems(message) == {"unreadable"}
    assert {b"First words", b"Last words"} <= {text.strip() for text in message.texts}
    assert message.named[b"subject"].strip() == b"Hello"
    assert ("last", ("exe",), "") in [(f.name, f.extensions, f.problem) for f in attachments_of(message)]


IN_THE_SANDBOX = {
    "zips": word("words"),
    "streams": gzip.compress(b"words"),
    "archives": archived({"a": b"b"}, "7zip"),
    "rars": rar("a", b"b"),
    "compound": compound("a", b"b"),
    "messages": b"Subject: words\n\nwords",
    "rich_text": rb"{\rtf1 words}",
    "pdf": pdf("words"),
}


@pytest.mark.parametrize("reader", IN_THE_SANDBOX)
def test_a_reader_in_the_sandbox_fails(reader, monkeypatch):
    module = importlib.import_module(f"mailguard.message.attachments.readers.{reader}")
    name, read = "a.eml" if reader == "messages" else "a", module.read
    monkeypatch.setattr(module, "read", lambda *file: fail() if file[0] == name else read(*file))
    Walk((lines := []).append).run("outer", zipped({name: IN_THE_SANDBOX[reader], "last": PROGRAM}))
    found = {line.attachment.name: line.attachment.problem for line in lines if line.attachment}
    assert found == {"outer": "", name: "unreadable", "last": ""}


def test_a_damaged_body_does_not_hide_the_files_in_winmail_dat():
    body = properties((0x102, 0x1009, b"12345678LZFu1234\x01a"))
    message = ParsedMessage(tnef(body, attached_file(b"a.exe", PROGRAM)))
    assert problems(message) == {"unreadable"}
    assert "a.exe" in [file.name for file in attachments_of(message)]


def test_winmail_dat_that_is_cut_short():
    assert problems(ParsedMessage((SAMPLES / "tnef-cut-short.eml").read_bytes())) == {"unreadable"}


def test_a_long_rtf_body_is_read():
    message = ParsedMessage((SAMPLES / "tnef-valid-large-rtf.eml").read_bytes())
    assert problems(message) == set()
    assert max(map(len, message.texts)) > 50_000
