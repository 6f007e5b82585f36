"""Whether the login that sends this message is suspended, or past its limit."""

import logging

from mailguard.core.envelope import UNNAMED_LOGIN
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
            sentence = "No limit applies until Postfix names the login: set smtpd_sasl_authenticated_header."
            log.warning("id=%s: %s", mail.envelope.id, sentence)
            return [CheckResult(self.name, "unnamed", sentence)]
        name = account_name(mail.envelope.login, self.config)
        state = await self.site.throttle.ask(lambda table: admit(table, name, recipients, settings))
        if not state:
            return [CheckResult(self.name, "error", "The counts are out of reach, so no limit applies.")]
        if state == "counted":
            return [CheckResult(self.name, state, f"{name} is within the limits on outgoing mail.")]
        past_limit = f"It would take {name} past {settings.recipients_per_hour} recipients in an hour."
        sentence = past_limit if state == "limited" else f"{name} is suspended for sending spam."
        return [CheckResult(self.name, state, sentence, "defer", state)]
