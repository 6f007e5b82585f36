"""How keys and their records are shown."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from mailguard.authentication.signing.publication import Sighting
from mailguard.core.addresses import registered_domain
from mailguard.store.dkim_keys.lifecycle import KEPT_SECONDS, KeyEntry

NO_KEYS = "There are no keys. Make them with `mailguard dkim keygen DOMAIN`."
_STRING_BYTES = 255


def zone_line(name: str, value: str) -> str:
    """A TXT record for a zone file. `value` is printable ASCII."""
    strings = (value[at : at + _STRING_BYTES] for at in range(0, len(value), _STRING_BYTES))
    escaped = (string.replace("\\", "\\\\").replace('"', '\\"') for string in strings)
    return f"{name}. IN TXT " + " ".join(f'"{string}"' for string in escaped)


def records_text(keys: Sequence[KeyEntry]) -> str:
    """The registrar's form is in comments, so that all of it can be pasted into a zone file."""
    lines = ["; For a zone file:", *(zone_line(key.name, key.record) for key in keys)]
    for key in keys:
        zone = registered_domain(key.domain)
        lines += [
            "",
            f"; Or for your registrar's form for {zone}:",
            ";   Type:  TXT",
            f";   Name:  {key.name.removesuffix(f'.{zone}')}",
            f";   Value: {key.record}",
        ]
    return "\n".join(lines)


def rotation_text(old: Sequence[KeyEntry], is_urgent: bool) -> str:
    if not old:
        return "\n; Publish these records. No key is in use yet, so each is used as soon as DNS shows it."
    if is_urgent:
        lines = [
            "Publish these records. Each new key takes over as soon as DNS shows it.",
            "Then remove the old records, so that nobody can sign with a leaked key:",
        ]
    else:
        lines = [
            "Publish these records. The old keys sign until the new ones have reached every receiver.",
            f"The old records can go {KEPT_SECONDS // 86400} days after that. "
            "`mailguard dkim status` gives the date. Until then, keep:",
        ]
    return "".join(f"\n; {line}" for line in [*lines, *(f"  {key.name}" for key in old)])


def standing(key: KeyEntry) -> str:
    match key.state(time.time()):
        case "waiting":
            return "Waiting for DNS."
        case "spreading":
            return f"Takes over at {_shown(key.due_at)}, when its record has reached every receiver."
        case "in-use":
            return "In use."
        case "retired":
            return f"Retired. Its record can go after {_shown(key.retired_at + KEPT_SECONDS)}."
    return "Retired. Its record can go now."


def status_line(key: KeyEntry, sighting: Sighting) -> str:
    return f"{key.name}  {key.key_type}  {standing(key)} {sighting.detail}"


def status_object(key: KeyEntry, sighting: Sighting) -> dict[str, object]:
    times = {
        "takes_over_at": 0 if key.used_at else key.due_at,
        "removable_at": key.retired_at and key.retired_at + KEPT_SECONDS,
    }
    return {
        "name": key.name,
        "domain": key.domain,
        "selector": key.selector,
        "type": key.key_type,
        "state": key.state(time.time()),
        "dns": sighting.outcome,
    } | {name: datetime.fromtimestamp(moment, UTC) if moment else None for name, moment in times.items()}


def _shown(moment: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
