"""Runs the checks that wait for other servers: side by side, each from its stage on and to its deadline."""

import asyncio
import contextlib
from collections.abc import Sequence

from mailguard.checks.check import Check, Mail, Results, Site, Stage
from mailguard.checks.network import NETWORK_CHECKS
from mailguard.pipeline.engine import Engine
from mailguard.pipeline.local_checks import enabled_checks, failure_of
from mailguard.verdict import CheckResult


class NetworkChecks:
    def __init__(self, site: Site) -> None:
        self.checks = enabled_checks(NETWORK_CHECKS, site)

    def start(self, mail: Mail, stage: Stage) -> None:
        """Those up to this stage, so that their answers arrive while the message does."""
        is_unparsed = stage is Stage.MESSAGE and not mail.parsed
        for check in self.checks:
            if is_unparsed and check.needs_parsing:
                continue
            if check.name not in mail.started and check.is_due(mail, stage):
                mail.started[check.name] = asyncio.create_task(_run(check, mail))

    async def finish(self, mail: Mail) -> None:
        self.start(mail, Stage.MESSAGE)
        for name, running in mail.started.items():
            if results := await running:
                mail.results[name] = results

    @staticmethod
    def abandon(mail: Mail) -> None:
        for running in mail.started.values():
            running.cancel()


async def _run(check: Check, mail: Mail) -> Results:
    try:
        if check.keeps_own_time(mail):
            return await check.run(mail)
        async with asyncio.timeout(check.deadline_seconds):
            return await check.run(mail)
    except TimeoutError:
        return [CheckResult(check.name, "timeout", f"The {check.name} check got no answer in time.")]
    except Exception:
        return failure_of(check, mail)


def check_now(engine: Engine, mails: Sequence[Mail]) -> None:
    """For a command, which has no event loop. `Engine.judge` then finds the results in each mail."""

    async def run_all() -> None:
        checks = NetworkChecks(engine.site)
        for mail in mails:
            # The engine meets the same fault again.
            with contextlib.suppress(Exception):
                engine.parse(mail)
            await checks.finish(mail)
        engine.site.resolver.close()

    asyncio.run(run_all())
