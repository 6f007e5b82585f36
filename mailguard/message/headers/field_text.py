"""A header's text as mail programs show it. Rules, the history, the quarantine and pages all read this."""

from mailguard.message.headers.fields import decode_field
from mailguard.message.lines import blank_line
from mailguard.message.mime.charsets import ESCAPE
from mailguard.message.mime.content import Content
from mailguard.message.mime.line_ends import content_of


def shown_text(value: bytes, charset: bytes) -> str:
    """A field's value on one line. Raw 8-bit text is taken to be in `charset`, the body's."""
    return b" ".join(decode_field(value, charset).split()).decode(errors="replace")


def field_text(content: Content, name: bytes) -> str:
    """The text of the first field with this name."""
    return shown_text(content.named.get(name, b""), content.charset)


def field_texts(content: Content, name: bytes) -> list[str]:
    return [shown_text(value, content.charset) for other, value in content.fields if other == name]


def header_of(raw: bytes) -> Content:
    """For a message that is not at hand in parsed form. Its body is read only if its charset is needed."""
    header = raw[: blank_line(raw, 0, len(raw))[1]]
    return content_of(header if header.isascii() and ESCAPE not in header else raw)
