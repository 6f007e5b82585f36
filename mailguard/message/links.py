"""The hosts that a message links to."""

import re
from urllib.parse import unquote_to_bytes

from mailguard.message.html import without_entities
from mailguard.message.lines import STEP, give_way
from mailguard.message.parsed import ParsedMessage
from mailguard.message.redirects import IN_BASE64_SIGN, may_be_wrapped, unwrapped

_MAX_LINKS = 50_000
# Browsers take a backslash for a slash.
_AUTHORITY = rb"""[^\0- /\\?"'<>]{1,600}"""
_AFTER_SCHEME = re.compile(rb"://(%b)" % _AUTHORITY)
# Mail programs make a link of this too.
_WITHOUT_SCHEME = re.compile(rb"www\.(?<![\w./@-]www\.)%b" % _AUTHORITY)
_LINK = re.compile(rb"""://([^\0- "'<>]{1,2000})""")
_MAX_WRAPPED = 2000
_HOST = re.compile(rb"[\w.\x80-\xff-]*")
_OVERLAP = 700


def linked_hosts(message: ParsedMessage) -> list[str]:
    """Once each: where wrapped links lead, then those of the visible text. Some may be no host at all."""
    sources = [text.utf8 for text in message.content.texts if text.is_html]
    authorities: dict[bytes, None] = {}
    wrapped: dict[bytes, None] = {}
    for text in (*message.texts, *sources, *message.unshown):
        for start in range(0, len(text), STEP):
            if start:
                give_way()
            piece = text[start : start + STEP + _OVERLAP]
            if b"&#" in piece:
                piece = without_entities(piece)[0]
            if len(authorities) < _MAX_LINKS:
                authorities |= dict.fromkeys(_AFTER_SCHEME.findall(piece) + _WITHOUT_SCHEME.findall(piece))
            if len(wrapped) < _MAX_WRAPPED:
                wrapped |= dict.fromkeys(filter(_may_be_wrapped, _LINK.findall(piece)))
    steps = (step for link in list(wrapped)[:_MAX_WRAPPED] for step in unwrapped(link))
    targets = [found[0] for step in steps if (found := re.match(_AUTHORITY, step))]
    return list(dict.fromkeys(filter(None, map(_host, (*targets, *authorities)))))


def _may_be_wrapped(link: bytes) -> bool:
    return may_be_wrapped(link.lower()) or link.find(IN_BASE64_SIGN) > 0


def _host(authority: bytes) -> str:
    """What stands before an @ is a user's name, however much it looks like a host."""
    name = authority.partition(b"#")[0].rpartition(b"@")[2]
    found = _HOST.match(unquote_to_bytes(name) if b"%" in name else name)
    return found[0].decode(errors="ignore").lower().strip(".") if found else ""
