"""Runs the checks that never wait. They need no event loop, so `check` and `filter` start quickly."""

import logging
from collections.abc import Iterable, Sequence

from mailguard.checks.check import Check, Mail, Results, Site
from mailguard.verdict import CheckResult

log = logging.getLogger(__name__)


def enabled_checks(kinds: Iterable[type[Check]], site: Site) -> list[Check]:
    return [check for kind in kinds if (check := kind(site)).is_enabled()]


def run_local_checks(checks: Sequence[Check], mail: Mail) -> None:
    steps = _run_each(checks, mail)
    try:
        # A coroutine that does not wait ends at its first step.
        steps.send(None)
        while True:
            steps.throw(RuntimeError("a check that waits belongs in checks/network"))
    except StopIteration:
        return


async def _run_each(checks: Sequence[Check], mail: Mail) -> None:
    for check in checks:
        try:
            if results := await check.run(mail):
                mail.results[check.name] = results
        except Exception:
            mail.results[check.name] = failure_of(check, mail)


def failure_of(check: Check, mail: Mail) -> Results:
    """Call this while handling the exception."""
    log.exception("id=%s: the %s check failed", mail.envelope.id, check.name)
    return [CheckResult(check.name, "error", f"The {check.name} check failed. The log has the cause.")]
