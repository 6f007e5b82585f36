"""The state of what the daemon depends on. A tenant's operator is told of none: they are the site's."""

from datetime import datetime
from typing import Literal

import msgspec

from mailguard.config import Config
from mailguard.core.part_states import PARTS, Part, state_of
from mailguard.services.actor import Actor, Needs

_WHILE_FAILING: dict[Part, str] = {
    "next-hop": "The next hop is not taking mail, so senders are told to try again later.",
    "resolver": "The resolver is not answering, so senders cannot be checked.",
    "scanner": "The virus scanner is not answering, so senders are told to try again later.",
    "reload": "The last reload failed, so the settings from before it are still in force.",
}


class PartStatus(msgspec.Struct, frozen=True):
    part: Part
    state: Literal["working", "failing", "unused", "off"]
    """It is `unused` until the daemon first needs it."""
    since: datetime | None = None
    last_seen: datetime | None = None
    consequence: str = ""
    cause: str = ""


@Needs("see", tenants=True)
def part_statuses(actor: Actor) -> list[PartStatus]:
    return [] if actor.tenant else [_status(actor.config, part) for part in PARTS]


def _status(config: Config, part: Part) -> PartStatus:
    if part == "scanner" and not config.checks.clamav:
        return PartStatus(part, "off")
    if not (seen := state_of(config.state_dir, part)):
        return PartStatus(part, "unused")
    if seen.fault:
        return PartStatus(part, "failing", seen.since, seen.last_seen, _WHILE_FAILING[part], seen.fault)
    return PartStatus(part, "working", seen.since, seen.last_seen)
