"""Runs the checks that wait for other servers: side by side, each from its stage on and to its deadline."""

import asyncio
from collections.abc import Iterator, Sequence

from mailguard.core.reason import because
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, NetworkCheck, Results, Site, Stage
from mailguard.filter.checks.network import NETWORK_CHECKS
from mailguard.filter.engine import Engine
from mailguard.filter.local_checks import Broken, Checks


class NetworkChecks:
    def __init__(self, site: Site) -> None:
        self._checks = Checks(NETWORK_CHECKS, site)

    def start(self, mail: Mail, stage: Stage) -> None:
        """Start the checks up to this stage, so that their answers arrive while the message does."""
        for check in self._checks:
            if check.name in mail.started:
                continue
            try:
                is_due = stage is Stage.MESSAGE if isinstance(check, Broken) else check.is_due(mail, stage)
            except Exception as error:
                # It counts as started, or a check that waits for it would take its silence for an answer.
                check, is_due = Broken(type(check), check.site, error), stage is Stage.MESSAGE
            if is_due:
                mail.started[check.name] = asyncio.create_task(_run(check, mail))

    async def finish(self, mail: Mail) -> None:
        self.start(mail, Stage.MESSAGE)
        for name, running in mail.started.items():
            if results := await running:
                mail.results[name] = results

    def names_not_run(self, mail: Mail) -> Iterator[str]:
        """The names of the checks that this message had no need of."""
        return (check.name for check in self._checks if check.name not in mail.started)

    @staticmethod
    def abandon(mail: Mail) -> None:
        for running in mail.started.values():
            running.cancel()


async def _run(check: NetworkCheck | Broken, mail: Mail) -> Results:
    if isinstance(check, Broken):
        return check.run(mail)
    try:
        if check.limits_own_time(mail):
            return await check.run(mail)
        async with asyncio.timeout(check.deadline_seconds):
            return await check.run(mail)
    except TimeoutError:
        return [CheckResult(check.name, "timeout", because("check-timeout", check.name))]
    except Exception as error:
        return check.failure(mail, check.config, error)


def check_now(engine: Engine, mails: Sequence[Mail]) -> None:
    """For a command, which has no event loop. `Engine.judge` then finds the results in each mail."""

    async def run_all() -> None:
        checks = NetworkChecks(engine.site)
        for mail in mails:
            engine.parse(mail)
            await checks.finish(mail)
        engine.site.resolver.close()

    asyncio.run(run_all())
