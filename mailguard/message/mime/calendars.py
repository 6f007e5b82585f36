"""What a calendar program shows of an invitation (RFC 5545)."""

import re
from collections.abc import Iterator
from itertools import islice

from icalendar.parser import Contentline

from mailguard.message.mime.content import File

_MAX_PROPERTIES = 20_000
_SHOWN = rb"summary|description|x-alt-desc|location|comment|contact|organizer|url|conference|attach|name"
_PROPERTY = re.compile(rb"(?im)^(?:%b|x-wr-cal(?:name|desc))[;:].*" % _SHOWN)
_PARAMETERS = rb"""(?:[^":\r\n]++|"[^"\r\n]*+")*+"""
# Its content is in base64, as the value itself or in a data: URL. Any other value is a link to the file.
_EMBEDDED_FILE = re.compile(
    rb"(?im)^attach(?=[;:])(%b):(?:data:[^,\r\n]*+,|(?![\w+.-]{1,20}:))([^\r\n]*+)" % _PARAMETERS
)
# No standard names the file: X-FILENAME, X-APPLE-FILENAME, X-LABEL and others are in use.
_FILE_NAME = re.compile(rb"""(?i);[\w-]{0,40}(?:name|label)=(?:"([^"]*+)"|([^;]*+))""")
_MARKUP = re.compile("(?i)<(?:a |b>|br|p>|div|html|span)")


def read_calendar(unfolded: bytes, most_bytes: int) -> tuple[bytes, bytes]:
    """Its plain text and its HTML. Once `most_bytes` are parsed, further lines are taken as they stand."""
    plain, html = bytearray(), bytearray()
    for found in islice(_PROPERTY.finditer(unfolded), _MAX_PROPERTIES):
        if _EMBEDDED_FILE.match(line := found[0].rstrip()):
            continue
        most_bytes -= len(line) + 50
        value = _value(line) if most_bytes > 0 else None
        if value is None:
            plain += line.replace(b"\\n", b"\n") + b"\n"
        elif _MARKUP.search(value):
            html += value.encode() + b"<br>"
        else:
            plain += value.encode() + b"\n"
    return bytes(plain), bytes(html)


def files_in(unfolded: bytes) -> Iterator[File]:
    for found in _EMBEDDED_FILE.finditer(unfolded):
        names = [quoted or bare for quoted, bare in _FILE_NAME.findall(found[1])]
        yield File(list(dict.fromkeys(names)), unfolded, *found.span(2), b"base64")


def _value(line: bytes) -> str | None:
    try:
        _, parameters, value = Contentline(line.decode(errors="replace")).parts()  # type: ignore[no-untyped-call]
    except ValueError:
        return None
    return f"{parameters.get('CN', '')} {value}"
