"""Records the lessons that people give without asking a service: by moving mail, or by forwarding it."""

from collections.abc import Mapping

from mailguard.config import Config
from mailguard.records.audit import log
from mailguard.records.audit.entry import USER, Who, entries_for
from mailguard.store.lessons import USER_PREFIX


def record_lessons(
    config: Config, via: str, teacher: str, layer: str, counts: Mapping[str, int], message: str = ""
) -> None:
    """`counts` are by label. A folder that is nobody's has no `teacher`."""
    if teacher:
        who = Who(config.people.person(teacher), USER, via, config.tenancy.of(teacher))
    else:
        who = Who("mailguard", "admin", via)
    owners = [layer.removeprefix(USER_PREFIX)]
    entries = [
        entry
        for label, count in counts.items()
        if count
        for entry in entries_for(config, who, "learn", message, "", owners, {"label": label, "count": count})
    ]
    log.write(config, entries)
