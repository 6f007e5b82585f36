"""The tag=value lists in which DKIM and ARC write signatures and keys (RFC 6376, section 3.2)."""

import binascii
import re
from typing import Literal

from mailguard.core.addresses import canonical_domain
from mailguard.core.reason import Argument, because

Tags = dict[bytes, bytes]
DkimWord = Literal["pass", "temperror", "fail", "policy", "permerror", "neutral", "none"]
"""The results of RFC 8601, from the one that says most for a message to the one that says least."""

MAX_LIST_BYTES = 16 * 1024
MAX_NAME_LENGTH = 253

_SPACE = b" \t\r\n"
_TAG_NAME = re.compile(rb"[A-Za-z][A-Za-z0-9_]*")
_LABEL = r"[a-z0-9_-]{1,63}"
_DNS_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")


class NotVerified(Exception):
    """Why a signature does not pass. The reason never quotes the message, but for checked DNS names."""

    def __init__(self, result: DkimWord, code: str, *arguments: Argument) -> None:
        super().__init__(code)
        self.result: DkimWord = result
        self.reason = because(code, *arguments)


def parse_tags(text: bytes) -> Tags | None:
    """Values come without white space, which means nothing in any tag that is read. None if malformed."""
    if len(text) > MAX_LIST_BYTES:
        return None
    tags: Tags = {}
    for pair in text.translate(None, _SPACE).removesuffix(b";").split(b";"):
        name, equals, value = pair.partition(b"=")
        if not equals or name in tags or not (name.isalpha() or _TAG_NAME.fullmatch(name)):
            return None
        tags[name] = value
    return tags


def as_list(value: bytes) -> list[bytes]:
    return value.lower().split(b":")


def as_base64(value: bytes) -> bytes:
    """The decoded value, whose padding is optional, or nothing if it is not base64."""
    try:
        return binascii.a2b_base64(value + b"=" * (-len(value) % 4), strict_mode=True)
    except binascii.Error:
        return b""


def as_dns_name(value: bytes) -> str:
    """A domain or selector in lower-case ASCII (RFC 8616 allows UTF-8), or nothing if it cannot be one."""
    if len(value) > MAX_NAME_LENGTH:
        return ""
    try:
        name = value.lower().decode() if value.isascii() else canonical_domain(value.decode())
    except UnicodeError:
        return ""
    return name if _DNS_NAME.fullmatch(name) else ""
