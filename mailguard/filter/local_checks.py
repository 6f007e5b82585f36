"""Makes the checks, and runs the local ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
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

    def __init__(
        self, kinds: Iterable[type[Kind]], site: Site, made: dict[type[Kind], Kind | None] | None = None
    ) -> None:
        self._site, self._kinds = site, list(kinds)
        self._made = made or {}
        self._enabled = self._make()
        self._of_tenants: dict[str, Checks[Kind]] = {}

    def for_tenant(self, tenant: str) -> "Checks[Kind]":
        if not tenant:
            return self
        if not (theirs := self._of_tenants.get(tenant)):
            shared = {kind: check for kind, check in self._made.items() if kind.scope != "tenant"}
            theirs = self._of_tenants[tenant] = Checks(
                self._kinds, replace(self._site, tenant=tenant), shared
            )
        return theirs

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


def run_local_checks(checks: Checks[Check], mail: Mail, whole: Mail | None = None) -> None:
    """`whole` is the message of which `mail` is one tenant's part. It must have been checked."""
    for check in checks.for_tenant(mail.tenant):
        try:
            if (
                results := whole.results.get(check.name)
                if whole and check.scope == "message"
                else check.run(mail)
            ):
                mail.results[check.name] = results
        except Exception as error:
            mail.results[check.name] = check.failure(mail, check.config, error)
