"""What the site, and each recipient, knows of an authenticated sender."""

from mailguard.addresses import domain_of, readable
from mailguard.authentication.sender import FORWARDING_RULES, PARDONS, Sender, sender_of
from mailguard.checks.author import auth_results
from mailguard.checks.check import Check, Mail, Results, Site
from mailguard.store.lessons import SENT, SITE, layer_of
from mailguard.store.personal import PersonalLayers
from mailguard.store.senders import SENDERS, look_up, sent_by
from mailguard.store.standing import Record, Standing
from mailguard.verdict import CheckResult, Effect

NAME = "reputation"


class Reputation(Check):
    name = NAME

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._personal = PersonalLayers(site.snapshot, self.config.people)

    async def run(self, mail: Mail) -> Results:
        # Whoever steals a password must not inherit its owner's good name.
        if mail.envelope.login:
            return ()
        if not mail.results or not any(sender := sender_of(mail.message, auth_results(mail))):
            return ()
        first, *rest = for_all = self._results(mail, sender, "")
        results = [first._replace(passages=sender.passages()), *rest]
        if SENDERS in self.site.snapshot.manifest.layers:
            for person in dict.fromkeys(map(self.config.people.person, mail.envelope.recipients)):
                if (own := self._results(mail, sender, person)) != for_all:
                    results += [
                        one._replace(person=person, sentence=f"For {readable(person)}: {one.sentence}")
                        for one in own
                    ]
        return results

    def _results(self, mail: Mail, sender: Sender, person: str) -> list[CheckResult]:
        rules = list(dict.fromkeys(one.rule for one in mail.all_results() if one.effect == "suspect"))
        own, site = self._records(sender.route or sender.address, person)
        record, whose = (own, "their own") if own.standing else (site, "the site's")
        if sender.route:
            if record.standing != Standing.HAM:
                return [_result("unknown", "No correction vouches for the way that it came.")]
            sentence = f"By {whose} lessons, it came through an honest list or forwarder."
            return [_pardon(rule, sentence) for rule in rules if rule in FORWARDING_RULES]
        author = readable(mail.message.authors[0])
        results = [
            _pardon(rule, f"By {whose} lessons, {author} is good in spite of this.")
            for rule in rules
            if record.pardons & PARDONS.get(rule, 0)
        ]
        anyone_wrote, they_wrote = self._look_up([SENT, sent_by(person)], sender.address)
        if record.standing == Standing.HAM:
            found = _result("good", f"By {whose} lessons, {author} sends good mail.", "good", "good-sender")
        elif record.standing == Standing.SPAM and (own.standing or they_wrote.moment < site.moment):
            found = _result("bad", f"By {whose} lessons, {author} sends spam.", "bad", "bad-sender")
        elif anyone_wrote.standing and not own.standing:
            found = _result("correspondent", f"Your users write to {author}.", "good", "correspondent")
        elif record.standing:
            found = _result("mixed", f"By {whose} lessons, {author} sends both good mail and spam.")
        else:
            found = self._by_domain(sender, author, person)
        return [found, *results]

    def _by_domain(self, sender: Sender, author: str, person: str) -> CheckResult:
        standings = {record.standing for record in self._records(sender.domain, person)} - {Standing.UNKNOWN}
        sentence = f"All that was taught from {readable(domain_of(author))} was"
        if standings == {Standing.HAM}:
            return _result("good-domain", f"{sentence} good.", "lean-ham", "good-domain")
        if standings == {Standing.SPAM}:
            return _result("bad-domain", f"{sentence} spam.", "lean-spam", "bad-domain")
        return _result("unknown", f"It is from {author}, who has no record yet.")

    def _records(self, name: int, person: str) -> tuple[Record, Record]:
        """The person's latest, under any of their addresses, and the site's."""
        layers = [layer_of(person), *self._personal.others(layer_of(person))] if person else []
        site, *own = self._look_up([SITE, *layers], name)
        return max(own, key=lambda record: (record.moment, record.standing), default=Record()), site

    def _look_up(self, owners: list[str], name: int) -> list[Record]:
        return look_up(self.site.snapshot.layer(SENDERS), owners, name)


def _result(outcome: str, sentence: str, effect: Effect = "", rule: str = "") -> CheckResult:
    return CheckResult(NAME, outcome, sentence, effect, rule)


def _pardon(rule: str, sentence: str) -> CheckResult:
    return _result("pardoned", f"{sentence} The rule {rule} is set aside.", "pardon", rule)
