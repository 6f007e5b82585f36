"""A message reads the same with LF and with CRLF, at every limit that counts bytes."""

from base64 import encodebytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailguard.message.attachments.parts import content_of
from mailguard.message.features.passages import passages_of
from mailguard.message.parsed import ParsedMessage
from tests.message.mime.test_kinds import html, multi, part
from tests.support.files import zipped

KB = 1024


def lines(size, form=b"w%d\n"):
    return b"".join(form % number for number in range(size // len(form % 9999) + 1))


def assert_reads_the_same(raw):
    with_lf, with_crlf = ParsedMessage(raw), ParsedMessage(raw.replace(b"\n", b"\r\n"))
    assert passages_of(with_lf) == passages_of(with_crlf)
    assert (with_lf.links, with_lf.digest) == (with_crlf.links, with_crlf.digest)


AT_A_LIMIT = {
    "a field": lambda: b"To:" + lines(700, b" a%d\n") + b"Subject:" + lines(9 * KB, b" s%d\n") + b"\nx",
    "the header": lambda: b"X-Pad:" + lines(250 * KB, b" %d\n") + b"To: ann\n\nx",
    "a part": lambda: part(lines(8 * KB - 300)),
    "a sampled part": lambda: part(lines(100 * KB)),
    "all parts": lambda: multi(*[part(lines(7 * KB))] * 9),
    "all text": lambda: part(lines(100 * KB) * 80),
    "quoted-printable": lambda: part(lines(20 * KB, b"a=\nb%d\n"), encoding="quoted-printable"),
    "base64": lambda: part(encodebytes(lines(100 * KB)) * 62, encoding="base64"),
    "a margin": lambda: multi(part("x")) + lines(2 * KB),
    "a guessed boundary": lambda: part(lines(8000) + b"--c\n" + html("<b>x"), "multipart/mixed; boundary=b"),
    "a page's tags": lambda: html(lines(2 * KB, b"<a\nhref='http://a.example/%d'\n>x</a>")),
    "a long tag": lambda: html(b"<p hidden" + lines(3900, b"\na%d") + b">x</p>y"),
    "hidden text": lambda: html(b"<div hidden>" + lines(5 * KB) + b"</div>x"),
    "a page with little text": lambda: html(b"<img alt=caption>" + b"a\n" * 450),
    "too many parts": lambda: multi(*[part("x")] * 2010, part(lines(600 * KB)), html(lines(9 * KB))),
    "a calendar": lambda: part(lines(140 * KB, b"COMMENT:c%d\n"), "text/calendar"),
    "bare carriage returns": lambda: part(lines(20 * KB, b"a\rb%d\r\n")),
    "zero bytes in text": lambda: part(lines(20 * KB) + b"\0"),
}


@pytest.mark.parametrize("limit", AT_A_LIMIT)
def test_each_limit(limit):
    assert_reads_the_same(AT_A_LIMIT[limit]())


FORMS = [b"w%d\n", b"\n\n%d \n", "é%d слово\n".encode(), b"<p\nid=%d>a\n", b"http://a%d.example/\n", b"=\n%d"]
BODIES = st.lists(st.builds(lines, st.integers(0, 12 * KB), st.sampled_from(FORMS)), max_size=3).map(b"".join)
KINDS = st.sampled_from(["text/plain", "text/html", "text/plain; delsp=yes", "message/rfc822"])
PARTS = st.builds(part, BODIES, KINDS, st.sampled_from(["", "8bit", "quoted-printable", "base64"]))


@settings(max_examples=60)
@given(st.integers(0, KB), PARTS | st.lists(PARTS, max_size=4).map(lambda parts: multi(*parts)))
def test_any_message(subject_bytes, entity):
    assert_reads_the_same(b"Subject:" + lines(subject_bytes, b" s%d\n") + entity)


def test_an_unencoded_file_keeps_its_bytes():
    archive = zipped({"a\r\n.txt": b"text"})
    assert b"\r\n" in archive
    [file] = ParsedMessage(b"Content-Type: application/zip\r\n\r\n" + archive).content.files
    assert content_of(file) == archive


def test_a_line_of_bare_carriage_returns_does_not_end_the_header():
    raw = b"To: ann\r\n\r\r\nFrom: bob@example.org\r\nContent-Type: text/plain\r\n\r\nSome text\r\n"
    assert ParsedMessage(raw).authors == ["bob@example.org"]
