"""Reads a bounce: whether it is one, what it quotes of the original, and what it adds of its own."""

import re
from html import unescape
from typing import NamedTuple

from mailguard.message.headers.fields import Field, fields_of
from mailguard.message.html.page import read_html
from mailguard.message.mime.attached import Part, parts_of
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.parsed import ParsedMessage

_STATUS_TYPES = (b"message/delivery-status", b"message/global-delivery-status")
_OTHER_REPORTS = (b"message/disposition-notification", b"message/feedback-report")
_QUOTE_TYPES = (b"message/rfc822", b"message/global", b"text/rfc822-headers", b"message/rfc822-headers",
                b"message/global-headers")  # fmt: skip
_READ_BYTES, _ICON_BYTES, _MAX_OWN_PARTS = 128 * 1024, 20_000, 8
# Exim and qmail put the original below their own text.
_QUOTED_HEADER = re.compile(
    rb"(?im)^(?:return-path|received|dkim-signature|message-id|date|from|to|subject|mime-version|x-[\w-]{1,60}):"
    rb".*\n(?:[ \t].*\n){0,50}+[\w-]{1,60}:"
)
_LINKED_HOST = re.compile(r"""(?:\bhttps?:[/\\]*|=\s?["']?[/\\]{2}|\b(?=www\.))([^\s/\\?#<>"')\]]{1,300})""")
_HELP_HOST = re.compile(
    r"support\.google\.com|[\w.]+\.microsoft\.com|products\.office\.com|aka\.ms|www\.w3\.org"
)
# What the refusing server said often has a link, and so may the header that Exchange shows at its end.
_DIAGNOSIS = re.compile(r"(?s)\b(?:[45]\d\d[ -]|[45]\.\d\.\d).{0,400}|\breceived: from .*")


class Bounce(NamedTuple):
    quoted: list[Field]
    """The header of the message that it is about. Empty if it does not give that."""
    is_bare: bool
    """Beside the quotation it has only what mail servers write: no file, and no link of its own."""


def bounce_in(message: ParsedMessage) -> Bounce | None:
    """None for anything else, such as a read receipt or an out-of-office answer."""
    parts = parts_of(message.raw)
    types = {part.media.type for part in parts}
    is_declared = b"x-failed-recipients" in message.named or not types.isdisjoint(_STATUS_TYPES)
    is_by_daemon = b"mailer-daemon" in message.named.get(b"from", b"").lower()
    if not (is_declared or is_by_daemon) or not types.isdisjoint(_OTHER_REPORTS):
        return None
    quote = next((part for part in parts if part.media.type in _QUOTE_TYPES), None)
    quoted = fields_of(quote.content().lstrip()[:_READ_BYTES]) if quote else []
    own = [part for part in parts if part is not quote and part.media.type not in _STATUS_TYPES]
    is_bare = len(own) <= _MAX_OWN_PARTS
    for part in own[:_MAX_OWN_PARTS]:
        if part.media.type.startswith(b"image/") and b"svg" not in part.media.type:
            is_bare &= len(part.encoded) <= _ICON_BYTES
            continue
        text = part.content()
        if not quoted and not _is_page(part) and (header := _QUOTED_HEADER.search(text, 0, _READ_BYTES)):
            text, quoted = text[: header.start()], fields_of(text[header.start() : _READ_BYTES])
        is_bare &= _is_servers_text(part, text)
    return Bounce(quoted, is_bare) if is_declared or quoted else None


def _is_page(part: Part) -> bool:
    return part.media.type == b"text/html"


def _is_servers_text(part: Part, text: bytes) -> bool:
    is_text = part.media.type in (b"", b"text/plain") or (_is_page(part) and not part.file_name)
    if not is_text or len(text) > _READ_BYTES or (part.file_name and not part.file_name.endswith(b".txt")):
        return False
    source = to_utf8(text, part.media.charset)
    shown = (read_html(source).visible if _is_page(part) else source).decode(errors="replace").lower()
    explained = set(_LINKED_HOST.findall(" ".join(_DIAGNOSIS.findall(shown))))
    hosts = set(_LINKED_HOST.findall(unescape(source.decode(errors="replace")).lower()))
    return all(_HELP_HOST.fullmatch(host.rstrip(".,")) for host in hosts - explained)
