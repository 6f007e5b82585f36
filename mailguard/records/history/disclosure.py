"""How much of a message, its checks' results and its lessons a tenant's operator, or a viewer, is shown."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mailguard.config.tenants import Tenancy, owner_of
from mailguard.core.addresses import canonical_domain
from mailguard.core.reason import Reason, because
from mailguard.core.verdict import MATCHED, UNJUDGED, UNPROVEN, CheckResult
from mailguard.records.history.entry import Taught

NAMES_RECIPIENTS = re.compile(r"(?!(?:in-)?reply-to$).*(?:(?:^|-)(?:to|b?cc|for)$|recipient|rcpt|received)")
"""Matches the name, in lower case, of such a header."""
_END_OF_HEADER = re.compile(rb"\n\r?\n")
_FIELD = re.compile(rb"(?m)^([!-9;-~]+)[ \t]*:([^\r\n]*(?:\r?\n[ \t][^\r\n]*)*)")
_ADDRESS = re.compile(rb"(?<![^\s<>,;:()\"])[^\s<>,;:()\"@]+@[^\s<>,;:()\"@]+")

_OF_RULES = (MATCHED, UNJUDGED, UNPROVEN)
WITHOUT_TEXT = frozenset(
    {
        *_OF_RULES,
        *("spf", "dkim", "arc", "forwarder", "dmarc", "aligned", "list", "client-list", "greylist", "virus"),
        *(
            "outbound",
            "subscription-bomb",
            "gtube",
            "signal",
            "release",
            "lists",
            "from",
            "own-domain",
            "name",
        ),
        *("reply", "bounce", "other-filter", "route", "reputation", "stranger", "self-taught", "campaign"),
    }
)
"""The checks whose sentences quote nothing of a message's text, links or files."""


def results_for_tenant(
    results: list[CheckResult], tenancy: Tenancy, tenant: str, grounds: str = ""
) -> list[CheckResult]:
    """With the `grounds` that they came from, a rule counts only if it matched for one of the tenant's."""
    login, matched = _sender_and_matches(grounds, tenancy, tenant)
    shown = []
    for place, result in enumerate(results):
        if result.person and tenancy.of_owner(result.person) != tenant:
            continue
        if result.check in _OF_RULES and matched is not None and place not in matched:
            continue
        if result.check == "outbound" and tenancy.of(login) != tenant:
            continue
        # The nearest lessons are named by their subjects, and may be anybody's.
        if (result.check == "meaning" and result.outcome in ("spam", "ham")) or _names_other(
            result, tenancy, tenant
        ):
            result = result._replace(reason=because("as-recorded", ""))
        shown.append(result._replace(person="") if result.person == owner_of(tenant) else result)
    return shown


def message_for_tenant(raw: bytes, tenancy: Tenancy, tenant: str) -> bytes:
    """To and Cc keep only the tenant's addresses. Headers such as Received lose those of other tenants."""

    def whose(address: bytes) -> str:
        return tenancy.of(address.decode(errors="replace"))

    def shown(field: re.Match[bytes]) -> bytes:
        name, addresses = field[1].decode().lower(), _ADDRESS.findall(field[2])
        if name.removeprefix("resent-") in ("to", "cc", "bcc"):
            own = [address for address in addresses if whose(address) == tenant]
            return field[0] if own == addresses else field[1] + b": " + b", ".join(dict.fromkeys(own))
        if not NAMES_RECIPIENTS.match(name):
            return field[0]
        return _ADDRESS.sub(
            lambda found: found[0] if whose(found[0]) in ("", tenant) else b"hidden", field[0]
        )

    end = found.start() if (found := _END_OF_HEADER.search(raw)) else len(raw)
    return _FIELD.sub(shown, raw[:end]) + raw[end:]


def lessons_for_tenant(lessons: list[Taught], tenancy: Tenancy, tenant: str) -> list[Taught]:
    """Its own and its users'. The site's is shown unless the tenant's own overrides it."""
    own = [lesson for lesson in lessons if tenancy.of_owner(lesson.user) == tenant]
    if any(lesson.user == owner_of(tenant) for lesson in own):
        return own
    return [lesson for lesson in lessons if not lesson.user or lesson in own]


def _sender_and_matches(grounds: str, tenancy: Tenancy, tenant: str) -> tuple[str, set[int] | None]:
    """The login, and the places of the rules that matched for the tenant. None if all of it is theirs."""
    try:
        found: Any = json.loads(grounds)
        login, recipients = found["envelope"].get("login", ""), found["recipients"]
        visible = ("", tenant) if tenancy.of(login) == tenant else (tenant,)
        theirs = [own for address, own in recipients.items() if tenancy.of(address) in visible]
    except (ValueError, LookupError, TypeError, AttributeError):
        return "", set() if grounds else None
    if len(theirs) == len(recipients):
        return login, None
    return login, {place for own in theirs for place in own.get("rules", ())}


def _names_other(result: CheckResult, tenancy: Tenancy, tenant: str) -> bool:
    """Before there were tenants, or a domain moved, one's protected names and lists counted for another."""
    if result.check == "lists" and result.reason and result.reason.arguments:
        whose = result.reason.arguments[0]
        owners = whose.arguments if isinstance(whose, Reason) else ()
        return any(tenant not in (owner, tenancy.of(str(owner))) for owner in owners)
    if result.check not in ("deception", "name", "own-domain", "bounce", "reply", "subscription-bomb"):
        return False
    named = (tenancy.of(name) or tenancy.of_domain(canonical_domain(name)) for name in _names(result.reason))
    return any(owner not in ("", tenant) for owner in named)


def _names(reason: Reason | None) -> Iterator[str]:
    for argument in reason.arguments if reason else ():
        if isinstance(argument, Reason):
            yield from _names(argument)
        elif isinstance(argument, str):
            yield from (word.strip("<>.,'\"") for word in argument.split())
