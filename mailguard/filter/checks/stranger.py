"""A sender whom nobody here knows, and who has not yet shown that they retry."""

from mailguard.core.verdict import GREYLIST, CheckResult
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Check, Mail, Results

_KNOWN = ("good", "mixed", "correspondent", "good-domain")


class Stranger(Check):
    name = "stranger"

    def is_enabled(self) -> bool:
        return self.config.greylist.enabled

    def run(self, mail: Mail) -> Results:
        if not any(result.outcome in ("new", "early") for result in mail.results.get(GREYLIST, ())):
            return ()
        if not authenticated_author(mail):
            return [CheckResult(self.name, "unauthenticated", None, "greylist", GREYLIST)]
        if any(result.outcome in _KNOWN for result in mail.results.get("reputation", ())):
            return ()
        return [CheckResult(self.name, "authenticated", None, "greylist-unsure", GREYLIST)]
