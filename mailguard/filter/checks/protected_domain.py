"""Outside mail that claims one of the site's own domains, and cannot show it."""

from mailguard.authentication.replays import has_second_field
from mailguard.core.addresses import domain_of, is_within
from mailguard.core.reason import about
from mailguard.filter.checks.author import auth_results, authenticated_author, has_result
from mailguard.filter.checks.check import Check, Mail, Results, noted_result
from mailguard.filter.checks.origin import origin_of
from mailguard.message.headers.authresults import NO_ANSWER, vouched_author


class ProtectedDomain(Check):
    name, scope = "own-domain", "tenant"

    def is_enabled(self) -> bool:
        return bool(self.site.protection.settings.domains or self.site.tenant)

    def run(self, mail: Mail) -> Results:
        if mail.neighbour and (domain := self._borrowed_by_neighbour(mail)):
            return [noted_result(self.name, "forged", domain, about(domain), rule="own-domain")]
        if not (protected := self.site.protection.settings.domains):
            return ()
        claims = (
            ours.name
            for author in mail.message.authors
            for ours in protected
            if is_within(domain_of(author), ours.name)
        )
        domain = next(claims, "")
        if not domain or has_result(mail, self.name) or not origin_of(mail, self.config).ip:
            return ()
        if _is_authenticated(mail) or has_result(mail, "forwarder") or not _was_checked(mail, domain):
            return ()
        return [noted_result(self.name, "forged", domain, about(domain), rule="own-domain")]

    def _borrowed_by_neighbour(self, mail: Mail) -> str:
        """SPF and DMARC are not asked about a login's mail, and would pass for any tenant on this host."""
        protected, tenancy = self.site.protection.settings.domains, self.config.tenancy
        for domain in map(domain_of, mail.message.authors):
            tenant = tenancy.of_domain(domain)
            if tenant != mail.neighbour and (
                tenant or any(is_within(domain, ours.name) for ours in protected)
            ):
                return domain
        return ""


def _is_authenticated(mail: Mail) -> bool:
    """An unsigned field, such as a list's Reply-To, is too little to call the message a forgery."""
    if has_second_field(mail.message):
        return bool(authenticated_author(mail))
    return bool(vouched_author(mail.message.authors, auth_results(mail)))


def _was_checked(mail: Mail, domain: str) -> bool:
    """A stranger's own DNS may fail on purpose, so only failures that bear on our domain leave a doubt."""
    results = [result for result in mail.all_results() if result.check in ("spf", "dkim", "dmarc")]
    in_doubt = any(
        result.outcome in NO_ANSWER and (not result.domain or is_within(result.domain, domain))
        for result in results
    )
    return not in_doubt and any(
        result.check == "spf" or (result.check, result.outcome) == ("dmarc", "fail") for result in results
    )
