"""The syntax of DMARC records (RFC 9989, section 4.7)."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

POLICIES = ("none", "quarantine", "reject")
"""From the mildest to the strictest."""

_VERSION = re.compile(rb"[vV][ \t]*=[ \t]*DMARC1[ \t]*(?:;|\Z)")
_URI = re.compile(r"(?i)[a-z][a-z0-9+.-]*:\S+")
_UNDER_HALF = re.compile(r"0*[1-4]?[0-9]")
_MAX_CACHED_BYTES = 512


class DmarcRecord(NamedTuple):
    is_usable: bool
    """An unusable record still marks its place in the tree, and its policies are none."""
    policy: str
    subdomain_policy: str
    nonexistent_policy: str
    strict_dkim: bool
    strict_spf: bool
    is_testing: bool
    """It has t=y, or the older pct= spares most of its mail. Either lowers the policy by a step."""
    psd: str
    """y for a public suffix, n for an organizational domain, and otherwise u."""
    rua: tuple[str, ...] = ()
    """The URIs for aggregate reports, as they are written."""


def select_record(texts: Sequence[bytes]) -> DmarcRecord | None:
    """The record among a name's TXT records. Several are as good as none."""
    found = [text for text in texts if _VERSION.match(text)]
    if len(found) != 1:
        return None
    return _parse_cached(found[0]) if len(found[0]) <= _MAX_CACHED_BYTES else _parse(found[0])


def _parse(text: bytes) -> DmarcRecord:
    written: dict[str, str] = {}
    for tag in text.decode("ascii", "replace").split(";"):
        name, equals, value = tag.partition("=")
        if equals:
            written.setdefault(name.strip().lower(), value.strip())
    tags = {name: value.lower() for name, value in written.items()}
    rua = tuple(filter(_URI.fullmatch, map(str.strip, written.get("rua", "").split(","))))

    policy = tags.get("p", "")
    subdomain_policy = tags.get("sp", policy)
    nonexistent_policy = tags.get("np", subdomain_policy)
    is_usable = True
    if not {policy, subdomain_policy, nonexistent_policy}.issubset(POLICIES):
        # Section 4.10.1: with an address for reports, such a record counts as p=none.
        is_usable = bool(rua)
        policy = subdomain_policy = nonexistent_policy = "none"
    return DmarcRecord(
        is_usable,
        policy,
        subdomain_policy,
        nonexistent_policy,
        strict_dkim=tags.get("adkim") == "s",
        strict_spf=tags.get("aspf") == "s",
        is_testing=tags.get("t") == "y" or bool(_UNDER_HALF.fullmatch(tags.get("pct", ""))),
        psd=tags["psd"] if tags.get("psd") in ("y", "n") else "u",
        rua=rua,
    )


_parse_cached = functools.lru_cache(maxsize=1024)(_parse)
