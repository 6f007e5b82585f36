"""Limits what words can do while the site's spam lessons are presumed.

Anybody can send a trap copies of good mail, and nothing in their words tells them from spam that is new.
So a stranger can choose what such a model takes for spam, and it must not be able to have mail marked.
"""

from mailguard.config.tenants import owner_of
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.filter.word_score import Limit
from mailguard.store.lessons import SITE, layer_of

NAME = "self-taught"
_NEVER_SPAM, _TAG_ONLY = CheckResult(NAME, "spared"), CheckResult(NAME, "tag-only")
_LIMITS = {"spared": Limit("unsure", RuleCode.SELF_TAUGHT), "tag-only": Limit("mark", RuleCode.SELF_TAUGHT)}


def limit_among(results: Results) -> Limit | None:
    """What this check's result for one recipient means for their score."""
    return next((_LIMITS.get(result.outcome) for result in results if result.check == NAME), None)


class SelfTaught(Check):
    name = NAME

    def run(self, mail: Mail) -> Results:
        snapshot, owner = self.site.snapshot, owner_of(mail.tenant)
        if not (owner and snapshot.layer(layer_of(owner)).presumed_spam):
            if not snapshot.layer(SITE).presumed_spam:
                return ()
            if self._has_taught_spam(owner):
                return [_TAG_ONLY]
        people = self.people(mail)
        return [
            _NEVER_SPAM,
            *(_TAG_ONLY._replace(person=person) for person in filter(self._has_taught_spam, people)),
        ]

    def _has_taught_spam(self, person: str) -> bool:
        """Presumed lessons must not keep somebody's own filter from working."""
        own = self.site.snapshot.manifest.layers.get(layer_of(person)) if person else None
        return bool(own and own.spam >= self.config.filter.min_lessons)
