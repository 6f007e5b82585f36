"""What was found out about the sender before now, from the Authentication-Results of the site's servers."""

from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import Arrival, Envelope
from mailguard.core.reason import because
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Check, Mail, Results, noted_result
from mailguard.message.headers.authresults import (
    NO_ANSWER,
    AuthResult,
    genuine_headers,
    results_in,
    stored_results,
)

UPSTREAM = "upstream"
"""The check, and the reason of each result that it gives."""


class Upstream(Check):
    name = UPSTREAM

    def run(self, mail: Mail) -> Results:
        message, config = mail.message, self.config
        if b"authentication-results" not in message.named or mail.neighbour:
            return ()
        if not mail.envelope.via and not mail.started and b"x-mailguard" in message.named:
            # Somebody asks about a delivered copy, whose header has the answers of the day that it came.
            return list(map(_as_result, stored_results(message, config)))
        arrival = self._arrival(mail.envelope)
        headers = genuine_headers(
            message.fields, config.people.server_names, arrival, config.server.trusted_networks
        )
        if any(result.outcome not in NO_ANSWER for result in mail.results.get("dmarc", ())):
            # Nothing marks where a milter's headers end and the sender's begin, and we have our own answer.
            del headers[1:]
        mail.genuine_results = len(headers)
        return list(map(_as_result, results_in(headers)))

    def _arrival(self, envelope: Envelope) -> Arrival:
        """Mail from a trusted gateway has been through the gateway's filters."""
        if envelope.arrival == "unchecked" and envelope.client:
            client, trusted = parse_ip(envelope.client), self.config.server.trusted_networks
            # Loopback is trusted for the mail server's own sake, and is no gateway.
            if not client.is_loopback and any(client in network.range for network in trusted):
                return "stored"
        return envelope.arrival


def _as_result(found: AuthResult) -> CheckResult:
    domain = found.domain and because("upstream-domain", found.domain)
    reason = because(UPSTREAM, found.method, found.result, domain)
    return noted_result(found.method, found.result, found.domain, reason, found.rule)
