"""What the site's other servers found out about the sender, from their Authentication-Results."""

from mailguard.addresses import parse_ip, readable
from mailguard.checks.check import Check, Mail, Results
from mailguard.envelope import Arrival, Envelope
from mailguard.features.passages import result_passage
from mailguard.message.authresults import ResultsEdit, genuine_headers, results_in
from mailguard.verdict import CheckResult


class Upstream(Check):
    name = "upstream"

    def is_enabled(self) -> bool:
        return bool(self.config.people.authentication_servers)

    async def run(self, mail: Mail) -> Results:
        servers = {name.lower() for name in self.config.people.authentication_servers}
        trusted = self.config.server.trusted_networks
        headers = genuine_headers(mail.message.fields, servers, self._arrival(mail.envelope), trusted)
        mail.results_edit = ResultsEdit(servers, len(headers))
        return [
            CheckResult(
                found.method,
                found.result,
                f"Your mail server reports {found.method.upper()} {found.result}"
                + (f" for {readable(found.domain)}." if found.domain else "."),
                domain=found.domain,
                passages=(result_passage(found),),
            )
            for found in results_in(headers)
        ]

    def _arrival(self, envelope: Envelope) -> Arrival:
        """Mail from a trusted gateway has been through the gateway's filters."""
        if envelope.arrival == "unchecked" and envelope.client:
            client = parse_ip(envelope.client)
            # Every Postfix recipe has loopback among the trusted networks, and it is no gateway.
            if not client.is_loopback and any(
                client in one.range for one in self.config.server.trusted_networks
            ):
                return "stored"
        return envelope.arrival
