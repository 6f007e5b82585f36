"""What the checks that ask the DNS share."""

import asyncio

from mailguard.authentication.dns import Lookups
from mailguard.authentication.dns.lists import ListResult
from mailguard.authentication.signed_message import MAX_INLINE_BYTES, SignedMessage
from mailguard.filter.checks.check import Mail, NetworkCheck, Results, Site, Stage, noted_result
from mailguard.filter.checks.origin import needs_headers, origin_of

# Look-ups give up by themselves at the deadline. This is for hashing a large message after that.
_GRACE_SECONDS = 1.0


class DnsCheck(NetworkCheck):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.deadline_seconds = self.config.dns.timeout_seconds + _GRACE_SECONDS

    def limits_own_time(self, mail: Mail) -> bool:
        return len(mail.raw) <= MAX_INLINE_BYTES

    def lookups(self, mail: Mail, max_queries: int) -> Lookups:
        """Each check has a budget of its own, so that no record of the sender's can starve another."""
        lookups = self.site.resolver.lookups(self.config.dns.timeout_seconds, max_queries)
        lookups.trace = mail.dns_trace
        return lookups


class AuthenticationCheck(DnsCheck):
    def is_enabled(self) -> bool:
        return self.config.checks.authenticates

    def limits_own_time(self, mail: Mail) -> bool:
        """Hashing is never cut short, or a forger could turn a failure into a doubt with a large body."""
        return True


def has_outside_client(check: NetworkCheck, mail: Mail, stage: Stage) -> bool:
    """For a check of the client, which can start early unless the client must be read from the message."""
    earliest = Stage.MESSAGE if needs_headers(mail.envelope) else check.stage
    return stage >= earliest and origin_of(mail, check.config).ip is not None


def signed_message(mail: Mail) -> SignedMessage:
    mail.signed = mail.signed or SignedMessage(mail.raw)
    return mail.signed


async def results_of(mail: Mail, name: str) -> Results:
    """The results of another network check, once it is done. There are none if it did not run."""
    running = mail.started.get(name)
    if running and not running.done():
        await asyncio.shield(running)
    return running.result() if running else ()


def list_results(check: str, found: ListResult, rule: str) -> Results:
    if found.outcome == "skipped":
        return ()
    return [
        noted_result(
            check, found.outcome, found.name, found.reason, rule if found.outcome == "listed" else ""
        )
    ]
