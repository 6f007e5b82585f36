"""The verdict of the filter that mailguard is observed beside. It is recorded, and never counts."""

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
            found, source = other_verdict({b"x-rspamd-action": action.encode()}), "Exim"
        else:
            found = other_verdict(mail.message.named)
            source = f"its {found.header} header" if found else ""
        if not found:
            return [CheckResult(self.name, "none", "No other filter left a verdict in the headers.")]
        return [CheckResult(self.name, found.verdict, f"The other filter said {found.verdict}, by {source}.")]
