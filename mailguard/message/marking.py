"""Our headers, added to a message's original bytes. Nothing else in it changes."""

import re

from mailguard.mail import Judgement
from mailguard.message.identity import absent_stamps

OUR_HEADERS = ("x-mailguard", "x-mailguard-category", "x-spam-status", "x-spam-flag")
SPAM_POINTS = 5.0

_FIELD_VALUE = rb"[ \t]*:(?s:.*?)(?=\n(?![ \t])|\Z)"
_FORGED = re.compile(rb"\n(?:%b)%b" % ("|".join(OUR_HEADERS).encode(), _FIELD_VALUE), re.IGNORECASE)
_SUBJECT = re.compile(rb"\nsubject[ \t]*:[ \t]*", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n\r?\n")


def header_end(raw: bytes) -> int:
    """Where the blank line after the headers starts, or the message's length if it has none."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    blank = _BLANK_LINE.search(raw)
    return blank.start() + 1 if blank else len(raw)


def verdict_fields(raw: bytes, judgement: Judgement, mail_id: str) -> list[tuple[str, str]]:
    """The headers to add to this message, top first, as (name, value). All are one line of ASCII."""
    summary = f"{judgement.verdict}; score={judgement.score:.4f}; id={mail_id}"
    if judgement.rule not in ("score", "untrained"):
        summary += f"; rule={judgement.rule}"
    if absent := absent_stamps(raw[: header_end(raw)]):
        summary += f"; absent={','.join(absent)}"
    is_spam = judgement.verdict == "spam"
    status = f"score={judgement.points:.1f} required={SPAM_POINTS} tests={test_name(judgement)}"
    fields = [("X-Mailguard", summary), ("X-Spam-Status", f"{'Yes' if is_spam else 'No'}, {status}")]
    if is_spam:
        fields.append(("X-Spam-Flag", "YES"))
    if judgement.category:
        fields.append(("X-Mailguard-Category", judgement.category))
    return fields


def test_name(judgement: Judgement) -> str:
    """What decided, named as SpamAssassin names its rules."""
    name = judgement.verdict if judgement.rule == "score" else judgement.rule
    return "GTUBE" if name == "gtube" else f"MAILGUARD_{name.upper().replace('-', '_')}"


def mark(
    raw: bytes, judgement: Judgement, mail_id: str, subject_tag: str = "", trace: bytes = b""
) -> tuple[bytes, memoryview]:
    """The marked message as (headers, the rest), so that a large body is never copied.

    `trace` is a whole Received header, which goes below ours. New lines end as the message's first does.
    """
    end = header_end(raw)
    first_line_end = raw.find(b"\n")
    newline = b"\r\n" if first_line_end < 0 or raw[first_line_end - 1 : first_line_end] == b"\r" else b"\n"
    # The line feed in front lets the patterns treat the first header like any other.
    headers = _FORGED.sub(b"", b"\n" + raw[:end])
    added = [f"{name}: {value}".encode() + newline for name, value in verdict_fields(raw, judgement, mail_id)]
    if judgement.verdict == "spam" and (tag := subject_tag.strip().encode()):
        if not (subject := _SUBJECT.search(headers)):
            added.append(b"Subject: " + tag + newline)
        elif not headers.startswith(tag, subject.end()):
            headers = b"%b%b %b" % (headers[: subject.end()], tag, headers[subject.end() :])
    return b"".join((*added, trace, headers[1:])), memoryview(raw)[end:]
