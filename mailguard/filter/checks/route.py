"""Names the list, forwarder or service of mail that looks forged, so that a correction can be about it."""

import re
from collections.abc import Sequence

from mailguard.authentication.replays import without_replays
from mailguard.authentication.sender import FORWARDING_RULES, ROUTE, name_hash
from mailguard.authentication.shared_hosts import is_shared_host
from mailguard.core.addresses import canonical_address, domain_of, is_within, registered_domain
from mailguard.core.reason import about
from mailguard.filter.checks.author import auth_results, has_result
from mailguard.filter.checks.check import Check, Mail, Results, noted_result
from mailguard.filter.checks.origin import origin_of
from mailguard.message.headers.authresults import AuthResult, results_in

_LIST_ID = rb"<([^<>]*)>"
_REWRITTEN = r"srs[01][=+-].*"
_FOR_ONE_MESSAGE = r"(?:[+=*]|-\d|(?<=bounces)-|(?<=return)-).*"
_EVERYBODYS = ("", "bounce", "bounces")
_HOSTS_OWN = r"bounces?|returns?|no-?reply|postmaster|mailer-daemon"


class Route(Check):
    name = ROUTE

    def run(self, mail: Mail) -> Results:
        if not mail.results or not any(found.rule in FORWARDING_RULES for found in mail.all_results()):
            return ()
        passes = [
            found for found in without_replays(mail.message, auth_results(mail)) if found.result == "pass"
        ]
        hosts = (
            found.domain for method in ("spf", "arc", "dkim") for found in passes if found.method == method
        )
        if has_result(mail, self.name) or not (host := next(filter(None, hosts), "")):
            return ()
        host, *marks = self._marks(mail, host, passes)
        return [
            noted_result(self.name, "pass", f"{name_hash(repr((host, *marks))):x}.{host[-200:]}", about(host))
        ]

    def _marks(self, mail: Mail, host: str, passes: Sequence[AuthResult]) -> tuple[str, *tuple[object, ...]]:
        """The host, and what tells this list or forward from all else that it sends.

        Exemptions are stored under the hash of these, so a change to them ends those that it touches.
        """

        message, origin, operator = mail.message, origin_of(mail, self.config), registered_domain(host)
        # A shared host signs each customer's mail with that customer's domain.
        signers = {found.domain for found in passes if found.method == "dkim"}
        tenants = sorted(signer for signer in signers if signer not in (host, operator))
        seen = results_in([message.named.get(b"arc-authentication-results", b"")])
        came_forged = any((found.method, found.result) == ("dmarc", "fail") for found in seen)
        sender = canonical_address(origin.sender or mail.envelope.sender or "")
        if not sender and any(found.method == "spf" for found in passes):
            # SPF passed for the name of a machine, which sends for every customer.
            authors = [
                domain_of(author) if tenants else canonical_address(author) for author in message.authors
            ]
            return operator, tenants, authors, came_forged
        list_id = message.named.get(b"list-id", b"")[:1000].strip().lower()
        list_id = found[1] if (found := re.search(_LIST_ID, list_id)) else list_id
        account = sender.rpartition("@")[0] if is_within(domain_of(sender), host) else ""
        account = re.sub(_FOR_ONE_MESSAGE, "", re.sub(_REWRITTEN, "", account))
        is_open_to_all = is_shared_host(host) and not list_id and account in _EVERYBODYS
        is_hosts_own = re.fullmatch(_HOSTS_OWN, account) and is_within(origin.helo.lower(), operator)
        customer = message.authors if is_open_to_all else tenants if is_hosts_own and not list_id else []
        return host, list_id, account, customer, came_forged
