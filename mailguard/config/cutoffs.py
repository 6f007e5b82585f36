"""The cutoffs that apply to one recipient."""

from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from mailguard.config.filter import FilterSettings
from mailguard.verdict import Action

if TYPE_CHECKING:
    from mailguard.config.schema import Config


class Policy(NamedTuple):
    settings: FilterSettings
    at_most: Action = "reject"
    """The harshest action that the recipient allows."""


def policy_for(person: str, config: "Config") -> Policy:
    """The filter's settings, with those of the person's domain over them and then the person's own."""
    settings = config.filter
    at_most: Action = "reject"
    for name in (person.rpartition("@")[2], person):
        if own := config.people.recipients.get(name):
            given = {key: value for key, value in structs.asdict(own).items() if value is not None}
            at_most = given.pop("at_most", at_most)
            settings = structs.replace(settings, **given)
            if own.spam_above:
                # Whoever asks for a laxer cutoff must not lose that mail to a harsher one that they inherit.
                raised = {
                    key: max(getattr(settings, key), own.spam_above)
                    for key in ("quarantine_above", "reject_above")
                    if key not in given and getattr(settings, key)
                }
                settings = structs.replace(settings, **raised)
    return Policy(settings, at_most)
