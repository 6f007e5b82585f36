"""Limits what words can do while the site's spam lessons are presumed.

Anybody can send a trap copies of good mail, and nothing in their words tells them from spam that is new.
So a stranger can choose what such a model takes for spam, and it must not be able to lose mail.
"""

from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Check, Mail, Results, Site
from mailguard.filter.checks.origin import origin_of
from mailguard.filter.word_score import Limit
from mailguard.store.lessons import SITE, layer_of
from mailguard.store.presumed import presumed_spam
from mailguard.store.snapshot import Manifest

NAME = "self-taught"
_VOUCHED = CheckResult(NAME, "spared")
_UNPROVEN = CheckResult(NAME, "tag-only")
_LIMITS = {"spared": Limit("unsure", RuleCode.SELF_TAUGHT), "tag-only": Limit("mark", RuleCode.SELF_TAUGHT)}


def limit_among(results: Results) -> Limit | None:
    """What this check's result for one recipient means for their score."""
    return next((_LIMITS.get(result.outcome) for result in results if result.check == NAME), None)


class SelfTaught(Check):
    name = NAME

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._known: tuple[Manifest | None, bool] = None, False

    def run(self, mail: Mail) -> Results:
        snapshot = self.site.snapshot
        if self._known[0] is not snapshot.manifest:
            self._known = snapshot.manifest, presumed_spam(snapshot.layer(SITE)) > 0
        if not self._known[1]:
            return ()
        if not self._is_vouched_for(mail):
            return (_UNPROVEN,)
        people = dict.fromkeys(map(self.config.people.person, mail.envelope.recipients))
        return [
            _VOUCHED,
            *(_UNPROVEN._replace(person=person) for person in people if self._has_taught_spam(person)),
        ]

    def _has_taught_spam(self, person: str) -> bool:
        """Presumed lessons must not keep somebody's own filter from working."""
        own = self.site.snapshot.manifest.layers.get(layer_of(person)) if person else None
        return bool(own and own.spam >= self.config.filter.min_lessons)

    def _is_vouched_for(self, mail: Mail) -> bool:
        if authenticated_author(mail) or origin_of(mail, self.config).is_ours:
            return True
        passed = {result.check for result in mail.all_results() if result.outcome == "pass"}
        is_from_a_list = b"list-id" in mail.message.named and bool(passed & {"spf", "dkim"})
        return is_from_a_list or "forwarder" in passed
