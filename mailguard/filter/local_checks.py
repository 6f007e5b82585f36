"""Runs the checks that never wait. They need no event loop, so `check` and `filter` start quickly."""

from collections.abc import Iterable, Iterator

from mailguard.filter.checks.check import Check, Mail, Results, Site


class Checks:
    """Those that are enabled, in order. One that could not be made is tried again for each message."""

    def __init__(self, kinds: Iterable[type[Check]], site: Site) -> None:
        self._site, self._kinds = site, list(kinds)
        self._made: dict[type[Check], Check | None] = {}
        self._enabled = self._make()

    def __iter__(self) -> Iterator[Check]:
        if len(self._made) < len(self._kinds):
            self._enabled = self._make()
        return iter(self._enabled)

    def _make(self) -> list[Check]:
        enabled: list[Check | None] = []
        for kind in self._kinds:
            try:
                if kind not in self._made:
                    self._made[kind] = check if (check := kind(self._site)).is_enabled() else None
                enabled.append(self._made[kind])
            except Exception as error:
                enabled.append(Broken(kind, self._site, error))
        return [check for check in enabled if check]


class Broken(Check):
    """Stands in for a check that failed before it could run."""

    def __init__(self, kind: type[Check], site: Site, error: Exception) -> None:
        super().__init__(site)
        self.name, self._kind, self._error = kind.name, kind, error

    async def run(self, mail: Mail) -> Results:
        mail.never_ran.append(self.name)
        return self._kind.failure(mail, self.config, self._error)


def run_local_checks(checks: Checks, mail: Mail) -> None:
    steps = _run_each(checks, mail)
    try:
        # A coroutine that does not wait ends at its first step.
        steps.send(None)
        while True:
            steps.throw(RuntimeError("a check that waits belongs in checks/network"))
    except StopIteration:
        return


async def _run_each(checks: Checks, mail: Mail) -> None:
    for check in checks:
        try:
            if results := await check.run(mail):
                mail.results[check.name] = results
        except Exception as error:
            mail.results[check.name] = check.failure(mail, check.config, error)
