"""Authentication-Results headers (RFC 8601), and which of them to believe."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from mailguard.config import Config
from mailguard.config.server import Network
from mailguard.core.addresses import canonical_address, canonical_domain, domain_of, is_within
from mailguard.core.envelope import Arrival
from mailguard.core.verdict import CheckResult
from mailguard.message.headers.fields import Field, decode_field
from mailguard.message.headers.received import outside_hop
from mailguard.message.parsed import ParsedMessage

NAME = b"authentication-results"
_MAX_FIELD_BYTES = 8192
_MAX_RESULTS = 30
# A header on one line suits every front end, and RFC 5322 allows 998 characters.
_MAX_VALUE = 960

METHODS = {
    "spf": ("smtp.mailfrom",),
    "dmarc": ("header.from",),
    "arc": ("header.d",),
    "dkim": ("header.d", "header.i"),
}
"""Each with the properties that name the domain that its result is about."""
_OWN_METHOD, _OWN_IDENTITY, _RULE = "x-mailguard-", "policy.subject", "policy.rule"
ALIGNED = "aligned"
"""A method of our own. It passes where DMARC would, if the author's domain had a record."""
NO_ANSWER = ("temperror", "timeout", "error")

_QUOTED = r'"(?:[^"\\]|\\.)*"?'
_ESCAPED = r"\\."
_ORDINARY_TEXT = r'[^"\\();]+'
_LEXEME = re.compile(rf"{_QUOTED}|{_ESCAPED}|[();]|{_ORDINARY_TEXT}", re.DOTALL)
_KEYWORD = r"[a-z][a-z-]{0,39}"
_METHOD_VERSION = r"\s*/\s*\d+"
_RESULT = re.compile(rf"\s*({_KEYWORD})(?:{_METHOD_VERSION})?\s*=\s*({_KEYWORD})\b")
_PROPERTY = re.compile(r"\s([a-z]+\.[a-z]+)\s*=\s*(\S+)")
_PLAIN_DOMAIN = re.compile(r"[a-z0-9_.-]{1,253}")


class AuthResult(NamedTuple):
    method: str
    result: str
    domain: str
    rule: str = ""
    """The code of the decision, if this result made the message spam."""


class ResultsEdit(NamedTuple):
    """What becomes of a message's Authentication-Results headers as it is passed on."""

    servers: Collection[str] = ()
    """Headers in these names are forged and go, except for the topmost `genuine` of them."""
    genuine: int = 0
    own_name: str = ""
    """Every header in this name goes."""
    ours: str = ""
    """The value of the header that we add, if any."""

    @property
    def removes(self) -> bool:
        return bool(self.servers or self.own_name)

    def forged(self, values: Sequence[bytes]) -> list[int]:
        """Which of these headers, given from the top down, must go."""
        theirs, own = (
            [place for place, value in enumerate(values) if _is_from(value, names)] if any(names) else []
            for names in (self.servers, [self.own_name])
        )
        return sorted({*theirs[self.genuine :], *own})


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


def results_in(headers: Sequence[bytes], are_ours: bool = False) -> list[AuthResult]:
    """The first header that speaks of a method has the last word on it: a lower one may be the sender's."""
    results: list[AuthResult] = []
    for value in headers[:_MAX_RESULTS]:
        settled = {result.method for result in results}
        found: Iterable[AuthResult] = filter(None, map(_result, _clauses(value)[1:]))
        if not are_ours:
            found = (result._replace(rule="") for result in found if result.method in METHODS)
        results += [result for result in found if result.method not in settled]
    return results[:_MAX_RESULTS]


def stored_results(message: ParsedMessage, config: Config) -> list[AuthResult]:
    """What the site's servers found when a message arrived, by its stored copy's headers."""
    if NAME not in message.named:
        return []
    fields, trusted = message.fields, config.server.trusted_networks
    servers, own_name = config.people.server_names, config.server.name.lower()
    ours = (
        genuine_headers(fields, [own_name], "stored", trusted)[:1] if b"x-mailguard" in message.named else []
    )
    theirs = genuine_headers(fields, servers, "stored", trusted) if servers else []
    return results_in(ours, are_ours=True) + results_in([value for value in theirs if value not in ours])


def vouched_author(authors: Sequence[str], results: Sequence[AuthResult]) -> str:
    """The address in From, if a check passed for its domain or for one above it. Otherwise nothing."""
    # With two authors, the reader may be shown the one that nobody checked.
    if len(authors) != 1 or any(found.method == "dmarc" and found.result == "fail" for found in results):
        return ""
    domain = domain_of(authors[0])
    for method, result, name, _ in results:
        if (
            result == "pass"
            and method in ("spf", "dkim", "dmarc", ALIGNED)
            and "." in name
            and is_within(domain, name)
        ):
            return canonical_address(authors[0])
    return ""


def header_value(server: str, results: Iterable[CheckResult]) -> str:
    """Our header's value. DKIM results come last, so they are the ones left out if room runs short."""
    value = server
    for result in sorted(results, key=lambda result: result.check == "dkim"):
        names = METHODS.get(result.check)
        clause = f"; {'' if names else _OWN_METHOD}{result.check}={result.outcome}"
        if names and result.outcome in NO_ANSWER:
            clause = f"; {result.check}=temperror"
        if _PLAIN_DOMAIN.fullmatch(result.domain):
            clause += f" {result.identity or (names[0] if names else _OWN_IDENTITY)}={result.domain}"
        if result.effect == "suspect":
            clause += f" {_RULE}={result.rule}"
        if len(value) + len(clause) <= _MAX_VALUE:
            value += clause
    return value if value != server else f"{server}; none"


def _is_from(value: bytes, servers: Collection[str]) -> bool:
    """Some servers put a slash and the queue id after their name."""
    server, *rest = _clauses(decode_field(value[:_MAX_FIELD_BYTES]) if b"=?" in value[:100] else value)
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
    if not (match := _RESULT.match(clause)) or not (match[1] in METHODS or match[1].startswith(_OWN_METHOD)):
        return None
    properties = dict(reversed(_PROPERTY.findall(clause)))
    identity = next(filter(None, map(properties.get, METHODS.get(match[1], [_OWN_IDENTITY]))), "")
    rule = properties.get(_RULE, "")
    return AuthResult(
        match[1].removeprefix(_OWN_METHOD),
        match[2],
        canonical_domain(identity.rpartition("@")[2]),
        rule if re.fullmatch(_KEYWORD, rule) else "",
    )
