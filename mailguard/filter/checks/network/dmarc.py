"""DMARC: whether SPF or DKIM vouches for the domain in From, and what that domain asks for if not."""

import asyncio

from mailguard.authentication import dmarc
from mailguard.core.addresses import domain_of, is_host_name
from mailguard.core.reason import about
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, Results, Stage, noted_result
from mailguard.filter.checks.network.dns_check import AuthenticationCheck, results_of
from mailguard.message.headers.authresults import ALIGNED
from mailguard.message.headers.senders import MAX_AUTHOR_DOMAINS


class Dmarc(AuthenticationCheck):
    name = "dmarc"

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        return stage >= self.stage and ("spf" in mail.started or "dkim" in mail.started)

    async def run(self, mail: Mail) -> Results:
        domains = list(dict.fromkeys(filter(None, map(_author_domain, mail.message.authors))))[
            :MAX_AUTHOR_DOMAINS
        ]
        if len(domains) == 1:  # The usual case, which needs no task.
            return await self._check(mail, domains[0])
        by_domain = await asyncio.gather(*(self._check(mail, domain) for domain in domains))
        return [result for results in by_domain for result in results]

    async def _check(self, mail: Mail, domain: str) -> Results:
        lookups = self.lookups(mail, dmarc.MAX_QUERIES)
        has_answered = await dmarc.fetch_policy(lookups, domain)
        spf, dkim = await results_of(mail, "spf"), await results_of(mail, "dkim")
        if has_answered:
            # A name of the sender's that never answers may have used up the time.
            lookups.renew()
        # Without the whole of both answers, a pass can be shown but a failure cannot.
        is_whole = bool(spf) and not any(result.outcome == "error" for result in (*spf, *dkim))
        identifiers = (
            spf[0].outcome if spf else "none",
            spf[0].domain if spf else "",
            [result.domain for result in dkim if result.outcome == "pass"],
            [result.domain for result in dkim if result.outcome == "temperror"],
        )
        found = await dmarc.check_dmarc(lookups, domain, *identifiers)
        if self.config.dmarc.send_reports and is_whole and not self.config.filter.observes:
            from mailguard.filter.checks.network.dmarc_sighting import note_sighting

            await note_sighting(mail, self.config, lookups, found, spf)
        return await self._results(mail, found) if is_whole or found.result != "fail" else ()

    async def _results(self, mail: Mail, found: dmarc.DmarcResult) -> Results:
        is_forged = found.result == "fail" and found.policy in ("quarantine", "reject")
        if is_forged and any(result.check == "forwarder" for result in await results_of(mail, "arc")):
            is_forged = False
        results = [
            noted_result(self.name, found.result, found.domain, found.reason, "dmarc" if is_forged else "")
        ]
        if is_forged and await _is_from_a_list(mail):
            results.append(CheckResult("list", "possible", None, "no-reject"))
        if found.is_aligned and found.result != "pass":
            results.append(noted_result(ALIGNED, "pass", found.domain, about(found.domain)))
        return results


def _author_domain(address: str) -> str:
    """A name that the DNS cannot hold comes under the policy of the valid domain that it ends in."""
    domain = domain_of(address)
    if is_host_name(domain):
        return domain
    labels = domain.split(".")[-dmarc.MAX_WALK :]
    return next(filter(is_host_name, (".".join(labels[start:]) for start in range(len(labels)))), domain)


async def _is_from_a_list(mail: Mail) -> bool:
    results = [*await results_of(mail, "spf"), *await results_of(mail, "dkim")]
    return b"list-id" in mail.message.named and any(result.outcome == "pass" for result in results)
