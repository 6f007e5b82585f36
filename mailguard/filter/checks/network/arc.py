"""ARC: what the mailing lists and forwarders on the way say that they saw."""

from mailguard.authentication.arc import MAX_KEYS, SET_FIELDS, ArcResult, verify_arc
from mailguard.authentication.replays import has_second_field
from mailguard.core.addresses import is_within
from mailguard.core.reason import about
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, Results, Stage, noted_result
from mailguard.filter.checks.network.dns_check import AuthenticationCheck, signed_message
from mailguard.message.headers.authresults import results_in


class Arc(AuthenticationCheck):
    name = "arc"

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        return stage >= self.stage and not mail.message.named.keys().isdisjoint(SET_FIELDS)

    async def run(self, mail: Mail) -> Results:
        chain = await verify_arc(signed_message(mail), self.lookups(mail, MAX_KEYS))
        if chain.is_temporary:
            return [noted_result(self.name, "temperror", "", chain.reason)]
        sealer = chain.sets[-1].sealer if chain.sets else ""
        forwarder = [] if has_second_field(mail.message) else self._forwarder(chain)
        return [noted_result(self.name, chain.result, sealer, chain.reason), *forwarder]

    def _is_trusted(self, sealer: str) -> bool:
        return any(is_within(sealer, trusted.name) for trusted in self.config.checks.arc_sealers)

    def _forwarder(self, chain: ArcResult) -> list[CheckResult]:
        """The first trusted sealer saw the message before any of them had changed it."""
        for arc_set in chain.believable_sets(self._is_trusted)[:1]:
            seen = results_in([arc_set.results.encode()])
            if not any(result.method == "dmarc" and result.result == "fail" for result in seen):
                return [noted_result("forwarder", "pass", arc_set.sealer, about(arc_set.sealer))]
        return []
