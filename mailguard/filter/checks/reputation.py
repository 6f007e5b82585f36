"""What the site, a tenant and each recipient, knows of an authenticated sender."""

from mailguard.authentication.sender import (
    EXEMPTION_BITS,
    FORWARDING_RULES,
    Sender,
    as_released,
    record_names,
    sender_of,
)
from mailguard.config.tenants import owner_of
from mailguard.core.addresses import domain_of
from mailguard.core.reason import Reason, about, because
from mailguard.core.verdict import REPUTATION, CheckResult, Effect, RuleCode
from mailguard.filter.checks.author import auth_results, authenticated_author
from mailguard.filter.checks.check import Check, Mail, Results, Site
from mailguard.store.lessons import SENT, SITE, layer_of
from mailguard.store.personal import PersonalLayers
from mailguard.store.senders import SENDERS, look_up, sent_by, within
from mailguard.store.standing import SenderRecord, Standing


class Reputation(Check):
    name = REPUTATION

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._personal = PersonalLayers(site.snapshot, self.config.people)

    def run(self, mail: Mail) -> Results:
        # Whoever steals a password must not inherit its owner's good name.
        if mail.envelope.login:
            return ()
        if not (found := auth_results(mail)) or not any(sender := sender_of(mail.message, found)):
            return ()
        has_records = SENDERS in self.site.snapshot.manifest.layers
        author = authenticated_author(mail) if has_records and sender.address else ""
        names = record_names(mail.message, author) if author else [sender.route]
        first, *rest = for_all = self._results(mail, sender, names, "")
        results = [first._replace(passages=sender.passages()), *rest]
        for person in self.people(mail) if has_records else ():
            if (own := self._results(mail, sender, names, person)) != for_all:
                results += [result._replace(person=person) for result in own]
        return results

    def _results(self, mail: Mail, sender: Sender, names: list[int], person: str) -> list[CheckResult]:
        rules = list(
            dict.fromkeys(result.rule for result in mail.all_results() if result.effect == "suspect")
        )
        tenant = mail.tenant
        own, site = self._closest_records(names, person, tenant)
        record, whose = (own, because("own-lessons")) if own.standing else (site, because("sites-lessons"))
        if not sender.address:
            if record.standing != Standing.HAM:
                return [_result("unknown", because("route-unknown"))]
            return [
                _result("pardoned", because("route-pardoned", whose, rule), "exempt", rule)
                for rule in rules
                if rule in FORWARDING_RULES
            ]
        author = mail.message.authors[0]
        # The pipe and spamc may not be told the recipient, who can then be any user.
        them = sent_by(person) if mail.envelope.recipients else SENT
        owners = [layer_of(owner_of(tenant)), SITE, them]
        by_tenant, released, released_to_them = self._look_up(owners, as_released(names[0]))
        released = by_tenant if by_tenant.standing else released
        if record.standing == Standing.SPAM and (own.standing or released.moment < site.moment):
            released = SenderRecord()
        own_service, site_service = self._records(sender.route, person, tenant)
        service = own_service if own_service.standing else site_service
        exemptions = record.exemptions | released.exemptions
        if record.standing != Standing.SPAM:
            exemptions |= service.exemptions & EXEMPTION_BITS["protected-name"]
        results = [
            _result("pardoned", about(whose, author, rule), "exempt", rule)
            for rule in rules
            if exemptions & EXEMPTION_BITS.get(rule, 0)
        ]
        they_wrote, anyone_wrote = self._look_up([them, SENT], names[-1])
        if tenant:
            [anyone_wrote] = self._look_up([SENT], within(tenant, names[-1]))
        if record.standing == Standing.HAM:
            found = _result("good", about(whose, author), "lean", RuleCode.GOOD_SENDER)
        elif released.standing and released_to_them.standing:
            found = _result("good", because("sender-released", author), "lean", RuleCode.GOOD_SENDER)
        elif record.standing == Standing.SPAM and (own.standing or they_wrote.moment < site.moment):
            found = _result("bad", about(whose, author), "lean", RuleCode.BAD_SENDER)
        elif they_wrote.standing and not own.standing:
            found = _result("correspondent", about(author), "lean", RuleCode.CORRESPONDENT)
        elif record.standing:
            found = _result("mixed", about(whose, author))
        else:
            found = self._by_domain(sender, author, person, tenant)
        if anyone_wrote.standing and not they_wrote.standing:
            results.append(_result("known", about(author)))
        return [found, *results]

    def _closest_records(
        self, names: list[int], person: str, tenant: str
    ) -> tuple[SenderRecord, SenderRecord]:
        """The person's record and the site's, each under the first of the names that has one."""
        own = site = SenderRecord()
        for name in reversed(names):
            closer_own, closer_site = self._records(name, person, tenant)
            own, site = (
                closer_own if closer_own.standing else own,
                closer_site if closer_site.standing else site,
            )
        return own, site

    def _by_domain(self, sender: Sender, author: str, person: str, tenant: str) -> CheckResult:
        standings = {record.standing for record in self._records(sender.domain, person, tenant)} - {
            Standing.UNKNOWN
        }
        if standings == {Standing.HAM}:
            return _result("good-domain", about(domain_of(author)), "lean", RuleCode.GOOD_DOMAIN)
        if standings == {Standing.SPAM}:
            return _result("bad-domain", about(domain_of(author)), "lean", RuleCode.BAD_DOMAIN)
        return _result("unknown", about(author))

    def _records(self, name: int, person: str, tenant: str) -> tuple[SenderRecord, SenderRecord]:
        """The person's latest record, under any of their addresses, and the tenant's or else the site's."""
        layers = self._personal.layers_of(layer_of(person)) if person else []
        tenants, site, *own = self._look_up([layer_of(owner_of(tenant)), SITE, *layers], name)
        site = tenants if tenants.standing else site
        return max(own, key=lambda record: (record.moment, record.standing), default=SenderRecord()), site

    def _look_up(self, owners: list[str], name: int) -> list[SenderRecord]:
        return look_up(self.site.snapshot.layer(SENDERS), owners, name)


def _result(outcome: str, reason: Reason, effect: Effect = "", rule: str = "") -> CheckResult:
    return CheckResult(REPUTATION, outcome, reason, effect, rule)
