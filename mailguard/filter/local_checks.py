"""Makes the checks, and runs the local ones."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from mailguard.filter.checks.check import BaseCheck, Check, Mail, Results, Site

Kind = TypeVar("Kind", bound=BaseCheck)


class Broken(Check):
    """Stands in for a check that failed before it could run."""

    def __init__(self, kind: type[BaseCheck], site: Site, error: Exception) -> None:
        super().__init__(site)
        self.name, self._kind, self._error = kind.name, kind, error

    def run(self, mail: Mail) -> Results:
        mail.never_ran.append(self.name)
        return self._kind.failure(mail, self.config, self._error)


class Checks(Generic[Kind]):
    """The enabled checks, in order. One that could not be made is tried again for each message."""

    def __init__(self, kinds: Iterable[type[Kind]], site: Site) -> None:
        self._site, self._kinds = site, list(kinds)
        self._made: dict[type[Kind], Kind | None] = {}
        self._enabled = self._make()

    def __iter__(self) -> Iterator[Kind | Broken]:
        if len(self._made) < len(self._kinds):
            self._enabled = self._make()
        return iter(self._enabled)

    def _make(self) -> list[Kind | Broken]:
        enabled: list[Kind | Broken | None] = []
        for kind in self._kinds:
            try:
                if kind not in self._made:
                    self._made[kind] = check if (check := kind(self._site)).is_enabled() else None
                enabled.append(self._made[kind])
            except Exception as error:
                enabled.append(Broken(kind, self._site, error))
        return [check for check in enabled if check]


def run_local_checks(checks: Checks[Check], mail: Mail) -> None:
    for check in checks:
        try:
            if results := check.run(mail):
                mail.results[check.name] = results
        except Exception as error:
            mail.results[check.name] = check.failure(mail, check.config, error)
