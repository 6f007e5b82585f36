"""The verdict of the filter that mailguard is observed beside. It is recorded, and never counts."""

from mailguard.core.reason import about, because
from mailguard.core.verdict import OTHER_FILTER, CheckResult
from mailguard.filter.checks.check import Check, Mail, Results


class OtherFilter(Check):
    name = OTHER_FILTER

    def is_enabled(self) -> bool:
        return self.config.filter.observes

    def run(self, mail: Mail) -> Results:
        from mailguard.message.headers.other_filters import other_verdict

        if action := mail.envelope.other_action:
            # Exim names the actions of any scanner as rspamd does.
            found = other_verdict({b"x-rspamd-action": action.encode()})
        else:
            found = other_verdict(mail.message.named)
        if not found:
            return [CheckResult(self.name, "none")]
        source = "Exim" if action else because("other-filter-header", found.header)
        return [CheckResult(self.name, found.verdict, about(source))]
