"""Checks an installation from its config to its next hop."""

from collections.abc import Callable, Iterator
from pathlib import Path

from mailguard.config import Config
from mailguard.doctor.connections import check_certificate, check_listeners, check_next_hop
from mailguard.doctor.finding import Finding
from mailguard.doctor.records import check_history, check_quarantine
from mailguard.doctor.state import check_permissions, check_store
from mailguard.errors import MailguardError

CHECKS = (
    check_permissions,
    check_store,
    check_history,
    check_quarantine,
    check_certificate,
    check_listeners,
    check_next_hop,
)


def examine(load_config: Callable[[], Config], file: Path | None) -> Iterator[Finding]:
    try:
        config = load_config()
    except (MailguardError, OSError) as error:
        yield Finding("config", str(error), "correct the file; `mailguard config reference` lists every key")
        return
    yield Finding("config", f"{file} is valid" if file else "there is no file, so the defaults apply")
    for check in CHECKS:
        yield from check(config)
