"""The syntax of SPF records and their macros (RFC 7208, sections 7 and 12)."""

import re
import socket
import time
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple
from urllib.parse import quote

from mailguard.authentication.dns.cache import SizedCache
from mailguard.core.addresses import MAX_NAME
from mailguard.core.reason import Reason, because
from mailguard.core.safetext import printable

MAX_RECORD_BYTES = 8192
"""The RFC asks for 450."""

MACRO = re.compile(
    r"%(?:\{(?P<letter>[a-zA-Z])(?P<keep>[0-9]*)(?P<reverse>[rR]?)(?P<delimiters>[-.+,/_=]*)\}|(?P<sign>[%_-]))"
)
DOMAIN_LETTERS = "slodiphv"
EXPLANATION_LETTERS = DOMAIN_LETTERS + "crt"

_RESULTS = {"": "pass", "+": "pass", "-": "fail", "~": "softfail", "?": "neutral"}
_MODIFIER = re.compile(r"(?P<name>[a-zA-Z][a-zA-Z0-9_.-]*)=(?P<value>.*)")
_DIRECTIVE = re.compile(r"(?P<qualifier>[-+~?]?)(?P<mechanism>[a-zA-Z0-9]+)(?P<rest>.*)")
_LENGTH = "(?:0|[1-9][0-9]{0,2})"
_NETWORK = re.compile(rf":(?P<address>[0-9a-fA-F:.]+)(?:/(?P<length>{_LENGTH}))?")
_DUAL_CIDR = re.compile(rf"(?::(?P<domain>.+?))?(?:/(?P<ip4>{_LENGTH}))?(?://(?P<ip6>{_LENGTH}))?")
_TOP_LABEL = re.compile(r"(?![0-9]+$)(?!-)[a-zA-Z0-9-]+(?<!-)")
_FAMILIES = {"ip4": (socket.AF_INET, 32), "ip6": (socket.AF_INET6, 128)}
_SIGNS = {"%": "%", "_": " ", "-": "%20"}
_MAX_VALUE = 320
"""No real address or HELO name is longer, and a record may repeat one a thousand times."""


class SpfPermanentError(Exception):
    """The domain's owner has to mend something."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Directive(NamedTuple):
    text: str
    result: str
    mechanism: str
    domain: str = ""
    """It may hold macros. Empty for the record's own."""
    network: int = 0
    """Without its host bits."""
    ip4_host_bits: int = 0
    ip6_host_bits: int = 0


class SpfRecord(NamedTuple):
    directives: tuple[Directive, ...]
    redirect: str
    explanation: str


_parsed: SizedCache[bytes, SpfRecord | Reason] = SizedCache(2 << 20)


def is_spf(text: bytes) -> bool:
    return text[:7].lower() in (b"v=spf1", b"v=spf1 ")


def parse_record(text: bytes) -> SpfRecord:
    """Raises SpfPermanentError if any part is wrong, even one that would never be reached."""
    if len(text) > MAX_RECORD_BYTES:
        raise SpfPermanentError(because("spf-too-long", MAX_RECORD_BYTES))
    record = _parsed.get(text)
    if record is None:
        try:
            record = _parse(text)
        except SpfPermanentError as error:
            record = error.reason
        _parsed.put(text, record, 400 + 3 * len(text) + 260 * text.count(b" "))
    if isinstance(record, Reason):
        raise SpfPermanentError(record)
    return record


def _parse(text: bytes) -> SpfRecord:
    if not text.isascii() or not text.decode().isprintable():
        raise SpfPermanentError(because("spf-not-ascii"))
    directives = []
    modifiers: dict[str, str] = {}
    for term in text.decode().split()[1:]:
        try:
            if not (modifier := _MODIFIER.fullmatch(term)):
                directives.append(_directive(term))
            elif (name := modifier["name"].lower()) in modifiers:
                raise SpfPermanentError(because("spf-modifier-twice", name))
            elif name in ("redirect", "exp"):
                modifiers[name] = _domain_spec(modifier["value"])
            elif not has_valid_macros(modifier["value"], EXPLANATION_LETTERS):
                raise ValueError
        except (ValueError, OSError):
            raise SpfPermanentError(because("spf-invalid-term", printable(term, 80))) from None
    return SpfRecord(tuple(directives), modifiers.get("redirect", ""), modifiers.get("exp", ""))


def _directive(term: str) -> Directive:
    if not (parts := _DIRECTIVE.fullmatch(term)):
        raise ValueError
    result, mechanism, rest = _RESULTS[parts["qualifier"]], parts["mechanism"].lower(), parts["rest"]
    if mechanism in _FAMILIES and (network := _NETWORK.fullmatch(rest)):
        family, bits = _FAMILIES[mechanism]
        host_bits = _host_bits(network["length"], bits)
        number = int.from_bytes(socket.inet_pton(family, network["address"]))
        return Directive(term, result, mechanism, "", number >> host_bits, host_bits, host_bits)
    if mechanism in ("a", "mx") and (host := _DUAL_CIDR.fullmatch(rest)):
        domain = _domain_spec(host["domain"]) if host["domain"] else ""
        ip4_bits, ip6_bits = _host_bits(host["ip4"], 32), _host_bits(host["ip6"], 128)
        return Directive(term, result, mechanism, domain, 0, ip4_bits, ip6_bits)
    if mechanism in ("include", "exists", "ptr") and rest.startswith(":"):
        return Directive(term, result, mechanism, _domain_spec(rest[1:]))
    if mechanism in ("all", "ptr") and not rest:
        return Directive(term, result, mechanism)
    raise ValueError


def _host_bits(prefix_length: str | None, bits: int) -> int:
    host_bits = bits - int(prefix_length or bits)
    if host_bits < 0:
        raise ValueError
    return host_bits


def _domain_spec(text: str) -> str:
    plain = MACRO.sub("\0", text)
    _, dot, last = plain.removesuffix(".").rpartition(".")
    ends_well = plain.endswith("\0") or (dot and _TOP_LABEL.fullmatch(last))
    if not ends_well or not has_valid_macros(text, DOMAIN_LETTERS):
        raise ValueError
    return text


def has_valid_macros(text: str, letters: str) -> bool:
    for macro in MACRO.finditer(text):
        keeps_nothing = macro["keep"] and not macro["keep"].strip("0")
        if macro["letter"] and (macro["letter"].lower() not in letters or keeps_nothing):
            return False
    return "%" not in MACRO.sub("", text)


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
