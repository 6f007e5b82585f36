"""Authentication-Results headers (RFC 8601), and which of them to believe."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mailguard.addresses import canonical_domain
from mailguard.config.server import Network
from mailguard.envelope import Arrival
from mailguard.message.fields import Field
from mailguard.message.received import outside_hop

NAME = b"authentication-results"
_MAX_FIELD_BYTES = 8192
_MAX_RESULTS = 10

_QUOTED = r'"(?:[^"\\]|\\.)*"?'
_ESCAPED = r"\\."
_ORDINARY_TEXT = r'[^"\\();]+'
_LEXEME = re.compile(rf"{_QUOTED}|{_ESCAPED}|[();]|{_ORDINARY_TEXT}", re.DOTALL)
_KEYWORD = r"[a-z]{1,20}"
_METHOD_VERSION = r"\s*/\s*\d+"
_RESULT = re.compile(rf"\s*({_KEYWORD})(?:{_METHOD_VERSION})?\s*=\s*({_KEYWORD})\b")
_PROPERTY = re.compile(r"\s([a-z]+\.[a-z]+)\s*=\s*(\S+)")
_IDENTITY = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}


class AuthResult(NamedTuple):
    method: str
    result: str
    domain: str


class ResultsEdit(NamedTuple):
    """What becomes of a message's Authentication-Results headers as it is passed on."""

    servers: Collection[str] = ()
    """Headers in these names are forged and go, except for the topmost `genuine` of them."""
    genuine: int = 0

    def forged(self, values: Sequence[bytes]) -> list[int]:
        """Which of these headers, given from the top down, must go."""
        theirs = [place for place, value in enumerate(values) if _is_from(value, self.servers)]
        return theirs[self.genuine :]


UNEDITED = ResultsEdit()


def genuine_headers(
    fields: list[Field], servers: Collection[str], arrival: Arrival, trusted: Sequence[Network] = ()
) -> list[bytes]:
    """The headers that those servers really wrote: the topmost, as far as the next Received header."""
    if arrival == "direct":
        return []
    if arrival == "stored" and (hop := outside_hop(fields, trusted)):
        fields = fields[: hop.place]
    found: list[bytes] = []
    for name, value in fields:
        if name == b"received" and (found or arrival == "unchecked"):
            break
        if name == NAME and _is_from(value, servers):
            found.append(value)
    return found


def results_in(headers: Sequence[bytes]) -> list[AuthResult]:
    """The first header that speaks of a method has the last word on it: a lower one may be the sender's."""
    results: list[AuthResult] = []
    for value in headers[:_MAX_RESULTS]:
        settled = {result.method for result in results}
        found = filter(None, map(_result, _clauses(value)[1:]))
        results += [result for result in found if result.method not in settled]
    return results[:_MAX_RESULTS]


def _is_from(value: bytes, servers: Collection[str]) -> bool:
    """Some servers put a slash and the queue id after their name."""
    server, *rest = _clauses(value)
    words = server.split()
    if not words:
        # Its name may lie beyond what we read, where a mail client would still find it.
        return not rest and len(value) > _MAX_FIELD_BYTES
    return words[0].partition("/")[0].removesuffix(".") in servers or words[0] in servers


def _clauses(value: bytes) -> list[str]:
    """Split at semicolons, without comments, and with quoted strings made unable to pose as results."""
    clauses, depth = [""], 0
    for lexeme in _LEXEME.findall(value[:_MAX_FIELD_BYTES].decode(errors="replace").lower()):
        if lexeme in "()":
            depth = depth + 1 if lexeme == "(" else max(depth - 1, 0)
            clauses[-1] += " "
        elif lexeme == ";" and not depth:
            clauses.append("")
        elif not depth:
            clauses[-1] += re.sub(r"[\s=]", "_", lexeme.strip('"')) if lexeme[0] == '"' else lexeme
    return clauses


def _result(clause: str) -> AuthResult | None:
    if not (match := _RESULT.match(clause)) or match[1] not in _IDENTITY:
        return None
    properties = dict(reversed(_PROPERTY.findall(clause)))
    identity = next((properties[name] for name in _IDENTITY[match[1]] if name in properties), "")
    return AuthResult(match[1], match[2], canonical_domain(identity.rpartition("@")[2]))
