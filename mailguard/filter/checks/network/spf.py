"""SPF: whether the client may send mail for the envelope's domain."""

from mailguard.authentication import spf
from mailguard.filter.checks.check import Mail, Results, Stage, noted_result
from mailguard.filter.checks.network.dns_check import AuthenticationCheck, has_outside_client
from mailguard.filter.checks.origin import origin_of


class Spf(AuthenticationCheck):
    name = "spf"
    stage = Stage.SENDER

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        return has_outside_client(self, mail, stage)

    async def run(self, mail: Mail) -> Results:
        ip, helo, sender, _ = origin_of(mail, self.config)
        if not ip or sender is None:
            return ()
        found = await spf.check_spf(self.lookups(mail, spf.MAX_QUERIES), ip, sender, helo)
        return [
            noted_result(
                self.name, found.result, found.domain, found.reason, identity=f"smtp.{found.identity}"
            )
        ]
