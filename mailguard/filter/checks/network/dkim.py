"""DKIM: which domains have signed the message as it is."""

from mailguard.authentication.dkim import MAX_SIGNATURES, verify_dkim
from mailguard.core.reason import because
from mailguard.filter.checks.check import Mail, Results, Stage, noted_result
from mailguard.filter.checks.network.dns_check import AuthenticationCheck, signed_message
from mailguard.filter.checks.origin import origin_of
from mailguard.message.headers.fields import OVERFLOW


class Dkim(AuthenticationCheck):
    name = "dkim"

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        """That our own users' mail is not signed yet says nothing about it."""
        if stage < self.stage:
            return False
        named = mail.message.named
        return b"dkim-signature" in named or OVERFLOW in named or origin_of(mail, self.config).ip is not None

    async def run(self, mail: Mail) -> Results:
        found = await verify_dkim(signed_message(mail), self.lookups(mail, MAX_SIGNATURES))
        mail.signatures = found.signatures
        results = [
            noted_result(self.name, signature.result, signature.domain, signature.reason)
            for signature in found.signatures
        ]
        return results or [noted_result(self.name, "none", "", because("dkim-unsigned"))]
