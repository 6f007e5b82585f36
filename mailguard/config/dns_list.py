"""A DNS list as it is configured, `zone` or `zone=127.0.0.[2..11]`, and the ways of well-known ones."""

import re
from ipaddress import IPv4Address
from typing import NamedTuple

from mailguard.core.addresses import is_host_name, is_within

_RANGE = r"[0-9]{1,3}(?:\.\.[0-9]{1,3})?"
_OCTET = rf"([0-9]{{1,3}}|\[{_RANGE}(?:;{_RANGE})*\])"
_CODES = re.compile(r"\.".join([_OCTET] * 4))
_LOOKS_LIKE_A_KEY = re.compile(r"(?=.*[0-9]).{12,}|.{20,}")
_MAX_ZONE = 253 - 64  # Room for an IPv6 address.


class ReturnCodes:
    """Postfix's pattern: each of four parts is a number, or in brackets numbers and ranges with ; between."""

    def __init__(self, pattern: str) -> None:
        match = _CODES.fullmatch(pattern)
        self._octets = [_numbers(part) for part in match.groups()] if match else []
        if not match or not all(self._octets) or 127 not in self._octets[0]:
            raise ValueError("expected return codes such as 127.0.0.2, 127.0.0.[2..11] or 127.0.0.[2;4]")
        self._spelled_out = {int(span) for span in match[4].strip("[]").split(";") if span.isdecimal()}

    def spells_out(self, code: IPv4Address) -> bool:
        """Whether the pattern has the code by itself, and not just within a range."""
        return code in self and code.packed[3] in self._spelled_out

    def __contains__(self, code: IPv4Address) -> bool:
        return all(octet in allowed for octet, allowed in zip(code.packed, self._octets, strict=True))


def _numbers(part: str) -> set[int]:
    """Empty if any range is wrong."""
    numbers: set[int] = set()
    for span in part.strip("[]").split(";"):
        first, _, last = span.partition("..")
        if not int(first) <= int(last or first) <= 255:
            return set()
        numbers.update(range(int(first), int(last or first) + 1))
    return numbers


class Provider(NamedTuple):
    test_domain: str = ""
    """The provider's own name that is always listed, where the RFC has `test`."""
    lesser_codes: tuple[ReturnCodes, ...] = ()
    """Codes for hosts that also appear in good mail. They count only if the entry names them."""
    takes_addresses: bool = True
    """Whether it may be asked about a link to an IPv4 address."""
    notes: ReturnCodes | None = None
    """Codes that only say what kind of service a domain is. A range in the entry passes them over."""


def _codes(*patterns: str) -> tuple[ReturnCodes, ...]:
    return tuple(map(ReturnCodes, patterns))


_DBL = Provider("dbltest.com", _codes("127.0.1.[100..199]"), takes_addresses=False)  # Abused sites.
_EVERY_CODE = _codes("127.0.[0..255].[0..255]")
_PROVIDERS = {
    "dbl.spamhaus.org": _DBL,
    "dbl.dq.spamhaus.net": _DBL,
    "zrd.dq.spamhaus.net": Provider(takes_addresses=False),
    # Its answer is a sum of bits, of which 4 is for disposable mail and 32 for click trackers.
    "surbl.org": Provider("test.surbl.org", notes=ReturnCodes("127.0.0.[4;32;36]")),
    "multi.uribl.com": Provider("test.uribl.com", _codes("127.0.0.[4;8;12]")),  # Grey and red.
    "white.uribl.com": Provider("test.uribl.com", _EVERY_CODE),
    "uribl.com": Provider("test.uribl.com"),
    # These also, or only, name hosts of good or middling repute.
    "dnswl.org": Provider(lesser_codes=_EVERY_CODE),
    "score.senderscore.com": Provider(lesser_codes=_codes("127.0.4.[0..100]")),
    "mailspike.net": Provider(lesser_codes=_codes("127.0.0.[13..20]")),
    "hostkarma.junkemailfilter.com": Provider(lesser_codes=_codes("127.0.0.[3..5]", "127.0.[1;2].[1..3]")),
}
# Zones of the form KEY.list.provider.
_KEYED_PROVIDERS = ("dq.spamhaus.net", "mail.abusix.zone", "httpbl.org")


class DnsListEntry:
    """Raises ValueError, with a text that does not repeat the entry."""

    def __init__(self, text: str) -> None:
        zone, has_codes, codes = text.partition("=")
        self.zone = zone.strip().lower().removesuffix(".")
        """It may hold a key. Show `name` instead."""
        if not is_host_name(self.zone) or len(self.zone) > _MAX_ZONE:
            raise ValueError("expected a list's zone, such as bl.example or bl.example=127.0.0.[2..11]")
        self.name = _without_key(self.zone)
        self.codes = ReturnCodes("".join(codes.split())) if has_codes else None
        known = (provider for zone, provider in _PROVIDERS.items() if is_within(self.zone, zone))
        self.provider = next(known, Provider())

    def __repr__(self) -> str:
        return f"<ListEntry {self.name}>"

    def counts(self, code: IPv4Address) -> bool:
        if self.provider.notes and code in self.provider.notes:
            return self.codes is not None and self.codes.spells_out(code)
        if self.codes:
            return code in self.codes
        return not any(code in codes for codes in self.provider.lesser_codes)


def _without_key(zone: str) -> str:
    for provider in _KEYED_PROVIDERS:
        if zone.endswith("." + provider):
            return ".".join(zone.split(".")[-provider.count(".") - 2 :])
    *lower, domain, top = zone.split(".")
    return ".".join([*(label for label in lower if not _LOOKS_LIKE_A_KEY.fullmatch(label)), domain, top])
