"""A copy that a later hop has added to is the message that we marked, and no other message is."""

import base64
import re

import pytest

from mailguard.config import Config
from mailguard.core.verdict import Decision
from mailguard.learning.training.intake import Material
from mailguard.message.outline import MOST_ADDED_TO_BODY
from mailguard.message.parsed import ParsedMessage
from tests.support.command import mailguard
from tests.support.mail import message, sample
from tests.support.marking import mark
from tests.support.shared import read_index

CONFIG = Config()
STAMPS = "Date: Tue, 1 Dec 2026 10:00:00 +0000\nMessage-ID: <1@example.org>\n"
BANNER, FOOTER = "CAUTION: this came from outside.\n\n", "\n-- \nScanned by the gateway."


def marked(raw):
    return b"".join(mark(raw, Decision("ham", 0.01), "1"))


def name(raw):
    return Material.of(raw, CONFIG).digest


def build(shape, encoding, banner="", footer="", subject="Lunch"):
    def part(kind, text):
        body = base64.encodebytes(text.encode()).decode() if encoding == "base64" else text
        return f"Content-Type: text/{kind}\nContent-Transfer-Encoding: {encoding}\n\n{body}"

    def multipart(kind, *parts):
        inner = "".join(f"--{kind}\n{part}\n" for part in parts)
        return f"Content-Type: multipart/{kind}; boundary={kind}\n\n{inner}--{kind}--\n"

    plain = part("plain", f"{banner}Shall we meet on Thursday?\n--\nAnn{footer}")
    html = part("html", f"<html><BODY bgcolor=white>{banner}<p>Thursday?</p>{footer}</body></html>")
    both, file = multipart("alternative", plain, html), "Content-Type: image/png\n\nAAAA"
    added = [f"Content-Type: text/plain\n\n{footer}"] * bool(footer)
    entity = {"plain": plain, "html": html, "both": both, "mixed": multipart("mixed", both, file, *added)}[
        shape
    ]
    return f"From: ann@example.org\nSubject: {subject}\n{STAMPS}{entity}".replace("\n", "\r\n").encode()


def under_header_of(original, other):
    return marked(original).removesuffix(original) + other


@pytest.mark.parametrize("encoding", ["7bit", "base64"])
@pytest.mark.parametrize("shape", ["plain", "html", "both", "mixed"])
@pytest.mark.parametrize(
    "additions",
    [
        (),
        ("", "", "<Outside> Lunch"),
        (BANNER,),
        ("", FOOTER),
        (BANNER, FOOTER, "[EXTERNAL] Lunch (scanned)"),
    ],
)
def test_additions_leave_it_one_message(shape, encoding, additions):
    original = build(shape, encoding)
    copy = under_header_of(original, build(shape, encoding, *additions))
    assert name(copy) == name(copy.replace(b"\r\n", b"\n")) == ParsedMessage(original).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Thursday", b"Saturday"),
        (b"Shall we meet on Thursday?", b"Buy cheap pills at once, and then some more."),
        (b"Lunch", b"Pills"),
        (b"<1@", b"<2@"),
        (b"\r\nAnn", b"\r\nAnn" + b"x" * (MOST_ADDED_TO_BODY + 1)),
    ],
)
def test_a_copied_header_does_not_name_another_message(old, new):
    original = build("plain", "7bit")
    forged = original.replace(old, new)
    assert name(under_header_of(original, forged)) == name(forged) != name(original)


@pytest.mark.parametrize(
    "raw",
    [message("word " * 200_000), message(headers="no field\n"), b"\r\nNo header.", message(subject="> a")],
)
def test_a_footer_on_large_and_odd_messages(raw):
    assert name(marked(raw) + FOOTER.encode()) == name(marked(raw)) == ParsedMessage(raw).digest


def test_the_same_length_and_ends_are_not_enough():
    original = message("a" * 40 + " good " + "z" * 40, headers=STAMPS)
    assert name(under_header_of(original, original.replace(b"good", b"evil"))) != name(original)


def test_an_outline_that_a_message_comes_with_does_not_survive_us():
    original = build("plain", "7bit")
    forged = under_header_of(original, build("plain", "7bit", "Buy pills."))
    assert name(marked(forged)) == ParsedMessage(forged).digest != name(original)


@pytest.mark.parametrize("absent", ["date", "message-id,date,from,to", "subject", "nonsense"])
def test_a_message_that_comes_with_our_header_is_one_message(absent):
    raw = f"X-Mailguard: ham; score=0.0; id=1; absent={absent}\r\n".encode() + sample("ham", 1)
    assert name(marked(raw)) == name(raw)
    assert name(re.sub(rb"Subject: ", b"Subject: other", raw)) != name(raw)


def test_the_second_copy_corrects_the_first_and_forgets_it(tmp_path):
    first = mailguard("filter", "--state-dir", tmp_path, stdin=sample("ham", 1)).stdout
    second = first.replace(b"Subject: ", b"Subject: [EXTERNAL] ").replace(b"\r\n\r\n", b"\r\n\r\nBeware.\r\n")
    mailguard("train", "--state-dir", tmp_path, "--ham", "-", stdin=first)
    assert (
        b"1 spam and 0 ham" in mailguard("train", "--state-dir", tmp_path, "--spam", "-", stdin=second).stdout
    )
    assert b"Forgot 1 of 1" in mailguard("forget", "--state-dir", tmp_path, "-", stdin=second).stdout


@pytest.mark.slow
def test_real_mail_keeps_its_name_through_marking_and_a_footer(corpus):
    for _, path in read_index(corpus("spamassassin"))[::5]:
        raw = re.sub(rb"\AFrom .*\n", b"", path.read_bytes())
        assert name(marked(raw)) == ParsedMessage(raw).digest, path
        if raw.partition(b"\n\n")[2].strip():
            assert name(marked(raw) + FOOTER.encode()) == ParsedMessage(raw).digest, path
