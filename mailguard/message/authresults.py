"""Authentication-Results headers (RFC 8601), and which of them to believe."""

import re
from collections.abc import Collection
from typing import NamedTuple

from mailguard.message.fields import Field

_MAX_FIELD_BYTES = 8192
_LEXEME = re.compile(r'"(?:[^"\\]|\\.)*"?|\\.|[();]|[^"\\();]+', re.DOTALL)
_RESULT = re.compile(r"\s*([a-z]{1,20})(?:\s*/\s*\d+)?\s*=\s*([a-z]{1,20})\b")
_PROPERTY = re.compile(r"\s([a-z]+\.[a-z]+)\s*=\s*(\S+)")
_IDENTITY = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}


class AuthResult(NamedTuple):
    method: str
    result: str
    domain: str


def auth_results(fields: list[Field], servers: Collection[str]) -> list[AuthResult]:
    """From a trusted server's topmost Authentication-Results. The sender may have written others."""
    trusted = {server.lower() for server in servers}
    for name, value in fields:
        if name == b"authentication-results":
            server, *clauses = _clauses(value[:_MAX_FIELD_BYTES].decode(errors="replace").lower())
            if server.strip().partition(" ")[0] in trusted:
                return [result for clause in clauses if (result := _result(clause))]
    return []


def _clauses(text: str) -> list[str]:
    """Split at semicolons, without comments, and with quoted strings made unable to pose as results."""
    clauses, depth = [""], 0
    for lexeme in _LEXEME.findall(text):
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
    return AuthResult(match[1], match[2], identity.rpartition("@")[2])


def is_vouched_for(address: str, results: list[AuthResult]) -> bool:
    """Whether a check passed for the address's own domain, or for one above it."""
    domain = "." + address.rpartition("@")[2]
    return any(
        result == "pass" and "." in name and domain.endswith("." + name) for _, result, name in results
    )
