"""Whether the login that sends this message is suspended, or past its limit."""

import logging

from mailguard.core.envelope import UNNAMED_LOGIN
from mailguard.core.reason import about
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, NetworkCheck, Results, Stage
from mailguard.store.throttle.accounts import account_name, admit
from mailguard.store.throttle.client import PATIENCE_SECONDS

log = logging.getLogger(__name__)


class Outbound(NetworkCheck):
    name = "outbound"
    deadline_seconds = PATIENCE_SECONDS + 1

    def is_enabled(self) -> bool:
        return self.config.outbound.has_limits

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        return stage >= self.stage and bool(mail.envelope.login)

    async def run(self, mail: Mail) -> Results:
        settings, recipients = self.config.outbound, len(mail.envelope.recipients)
        if mail.envelope.login == UNNAMED_LOGIN:
            unnamed = CheckResult(self.name, "unnamed")
            log.warning("id=%s: %s", mail.envelope.id, unnamed.sentence)
            return [unnamed]
        name = account_name(mail.envelope.login, self.config)
        state = await self.site.throttle.ask(lambda table: admit(table, name, recipients, settings))
        if not state:
            return [CheckResult(self.name, "error")]
        if state == "counted":
            return [CheckResult(self.name, state, about(name))]
        return [CheckResult(self.name, state, about(name, settings.recipients_per_hour or 0), "defer", state)]
