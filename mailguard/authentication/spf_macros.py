"""Fills in the macros of an SPF record (RFC 7208, section 7)."""

import re
import time
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple
from urllib.parse import quote

from mailguard.authentication.spf_record import MACRO
from mailguard.core.addresses import MAX_NAME

_SIGNS = {"%": "%", "_": " ", "-": "%20"}
_MAX_VALUE = 320
"""No real address or HELO name is longer, and a record may repeat one a thousand times."""


class MacroValues(NamedTuple):
    client: IPv4Address | IPv6Address
    local_part: str
    sender_domain: str
    helo: str
    domain: str
    client_name: str

    def expand(self, text: str) -> str:
        return MACRO.sub(self._replacement, text)

    def expand_name(self, text: str) -> str:
        """A name that is too long loses labels from its left."""
        name = self.expand(text).removesuffix(".")
        return name if len(name) <= MAX_NAME else name[-MAX_NAME - 1 :].partition(".")[2]

    def _replacement(self, macro: re.Match[str]) -> str:
        if macro["sign"]:
            return _SIGNS[macro["sign"]]
        value = self._value(macro["letter"].lower())[-_MAX_VALUE:]
        for delimiter in set(macro["delimiters"]):
            value = value.replace(delimiter, "\0")
        parts = value.split("\0" if macro["delimiters"] else ".")
        if macro["reverse"]:
            parts.reverse()
        if keep := macro["keep"].lstrip("0")[:4]:
            parts = parts[-int(keep) :]
        value = ".".join(parts)
        return quote(value, safe="", errors="replace") if macro["letter"].isupper() else value

    def _value(self, letter: str) -> str:
        match letter:
            case "s":
                return f"{self.local_part}@{self.sender_domain}"
            case "l":
                return self.local_part
            case "o":
                return self.sender_domain
            case "d":
                return self.domain
            case "i" if self.client.version == 6:
                return ".".join(self.client.packed.hex().upper())
            case "i" | "c":
                return str(self.client)
            case "p":
                return self.client_name
            case "v":
                return "in-addr" if self.client.version == 4 else "ip6"
            case "h":
                return self.helo
            case "t":
                return str(int(time.time()))
        return "unknown"  # The receiver's name, which it need not give.
