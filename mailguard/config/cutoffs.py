"""The cutoffs that apply to one recipient, and the order that they must be in."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import structs

from mailguard.config.filter import DEFAULT_HAM_BELOW, FilterSettings
from mailguard.config.people import RecipientSettings
from mailguard.config.section import ConflictError, KeyPath
from mailguard.core.envelope import Cutoffs
from mailguard.core.verdict import Harshest

if TYPE_CHECKING:
    from mailguard.config.schema import Config

_LOWEST_FIRST = ("ham_below", "spam_above", "quarantine_above", "reject_above")
Filtering = Literal["stricter", "usual", "laxer", "none"]
"""What a person can choose on their own page."""
# Stricter filtering has no more mail refused, as its owner could not get that back.
_LOG_ODDS: dict[Filtering, dict[str, float]] = {
    "stricter": dict.fromkeys(("spam_above", "quarantine_above"), -1.0),
    "laxer": dict.fromkeys(("spam_above", "quarantine_above", "reject_above"), 2.0),
}


class Policy(NamedTuple):
    settings: FilterSettings
    at_most: Harshest = "reject"
    """The harshest action that the recipient allows."""
    is_unfiltered: bool = False
    """The recipient wants their spam delivered. What the administrator bars is still barred."""
    tenant: str = ""

    def as_chosen(self, filtering: Filtering) -> "Policy":
        moved = {
            key: cutoff / (cutoff + (1 - cutoff) * math.exp(-log_odds))
            for key, log_odds in _LOG_ODDS.get(filtering, {}).items()
            if (cutoff := getattr(self.settings, key))
        }
        return self._replace(
            settings=structs.replace(self.settings, **moved), is_unfiltered=filtering == "none"
        )

    def with_cutoffs(self, cutoffs: Cutoffs) -> "Policy":
        settings = self.settings
        if cutoffs == "hold-spam":
            settings = structs.replace(settings, quarantine_above=settings.spam_above)
        elif cutoffs == "off":
            settings = structs.replace(settings, quarantine_above=None, reject_above=None)
        return self._replace(settings=settings)


def policy_for(person: str, config: "Config") -> Policy:
    """The filter's settings, with those of the person's tenant over them, then their domain's and own."""
    return _merged(person, config.tenancy.of_person(person), config)


def settings_over(person: str, config: "Config") -> list[RecipientSettings]:
    """Those of the person's tenant, their domain and their own, where there are any."""
    return _settings_over(person, config.tenancy.of_person(person), config)


def _settings_over(person: str, tenant: str, config: "Config") -> list[RecipientSettings]:
    owns = config.tenants.get(tenant), *map(config.people.recipients.get, _domain_then_person(person))
    return [own for own in owns if own]


def _merged(person: str, tenant: str, config: "Config") -> Policy:
    settings = config.filter
    at_most: Harshest = "reject"
    for own in _settings_over(person, tenant, config):
        given = {key: value for key in _LOWEST_FIRST if (value := getattr(own, key)) is not None}
        at_most = own.at_most or at_most
        settings = structs.replace(settings, **given)
        if own.spam_above:
            # Whoever asks for a laxer cutoff must not lose that mail to a harsher one that they inherit.
            raised = {
                key: max(getattr(settings, key), own.spam_above)
                for key in ("quarantine_above", "reject_above")
                if key not in given and getattr(settings, key)
            }
            settings = structs.replace(settings, **raised)
    return Policy(settings, at_most, tenant=tenant)


def check_cutoff_order(config: "Config") -> None:
    """Raises ConflictError unless the site's cutoffs are in order, and each recipient's as merged."""
    if keys := _out_of_order(config.filter):
        raise ConflictError(_expected(config.filter, *keys), *(("filter", key) for key in reversed(keys)))
    for name in config.tenants:
        if keys := _out_of_order(settings := _merged("", name, config).settings):
            paths = ((*section, key) for section in (("tenants", name), ("filter",)) for key in keys)
            raise ConflictError(_expected(settings, *keys), *paths)
    # Domains come first, so that an address is not blamed for what it inherits.
    for person in sorted(config.people.recipients, key=lambda name: "@" in name):
        tenant = config.tenancy.of_person(person) or config.tenancy.of_domain(person.rpartition("@")[2])
        settings = _merged(person, tenant, config).settings
        if keys := _out_of_order(settings):
            own = config.people.recipients[person]
            own_first = sorted(keys, key=lambda key: getattr(own, key) is None)
            paths = (_where_set(key, person, config) for key in own_first)
            raise ConflictError(_expected(settings, *keys), *paths)


def _domain_then_person(person: str) -> tuple[str, str]:
    return person.rpartition("@")[2], person


def _out_of_order(settings: FilterSettings) -> tuple[str, str] | None:
    keys = [key for key in _LOWEST_FIRST if getattr(settings, key) is not None]
    if settings.ham_below == DEFAULT_HAM_BELOW:
        keys.remove("ham_below")  # The default gives way to a lower spam_above.
    wrong = (pair for pair in pairwise(keys) if getattr(settings, pair[0]) > getattr(settings, pair[1]))
    return next(wrong, None)


def _expected(settings: FilterSettings, lower: str, higher: str) -> str:
    return (
        f"expected {lower} ({getattr(settings, lower)}) to be at most {higher} ({getattr(settings, higher)})"
    )


def _where_set(key: str, person: str, config: "Config") -> KeyPath:
    recipients = config.people.recipients
    for name in reversed(_domain_then_person(person)):
        if name in recipients and getattr(recipients[name], key) is not None:
            # By position, as the file may spell the name another way.
            return "people", "recipients", list(recipients).index(name), key
    return "filter", key
