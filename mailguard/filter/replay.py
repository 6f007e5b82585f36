"""A message from the history, judged again by today's lessons, lists, rules and settings.

What the network said of it stands. Nothing is recorded.
"""

from functools import partial

from msgspec import structs

from mailguard.core.codes import SIGNALS
from mailguard.core.verdict import MATCHED, UNJUDGED, CheckResult
from mailguard.filter.checks.check import CAMPAIGN, MEANING, SCORE, Mail
from mailguard.filter.checks.lists import AllowAndDeny
from mailguard.filter.checks.reputation import Reputation
from mailguard.filter.checks.self_taught import SelfTaught
from mailguard.filter.engine import Engine, FilterResult
from mailguard.filter.grounds import Grounds
from mailguard.filter.local_checks import Checks, run_local_checks
from mailguard.filter.parts import as_from_outside
from mailguard.filter.recipients import results_for
from mailguard.filter.rules.facts import HEADER
from mailguard.filter.rules.rulebook import Findings, Rulebook
from mailguard.records.history.kept import Kept

_CHECKS = AllowAndDeny, Reputation, SelfTaught
"""Those that a correction or a list entry changes."""
_FOUND_AFRESH = {SCORE, CAMPAIGN, MEANING, *(check.name for check in _CHECKS)}
_OF_THE_MOMENT = "defer", "release", "greylist", "greylist-unsure"


class Replay:
    def __init__(self, engine: Engine) -> None:
        engine.follow_snapshot()
        self._engine, self._checks = engine, Checks(_CHECKS, engine.site)

    def judge(self, grounds: Grounds, kept: Kept, recipient: str) -> FilterResult:
        """As if it came for this recipient alone."""
        config, mail = self._engine.config, grounds.as_mail(kept)
        mail.tenant = config.tenancy.of(recipient)
        mail.envelope = structs.replace(mail.envelope, recipients=(recipient,) if recipient else ())
        if config.tenancy.is_neighbour(mail.envelope.login, mail.tenant):
            mail.envelope = as_from_outside(mail.envelope)
        theirs = results_for(config.people.person(recipient), mail.all_results(), mail.tenant)
        standing = list(filter(_stands, theirs))
        mail.results = dict.fromkeys([result.check for result in standing], ()) | {"": standing}
        run_local_checks(self._checks, mail)
        findings = {
            tenant: findings_in(mail, kept, rulebook)
            for tenant in ("", mail.tenant)
            if (rulebook := self._engine.rulebooks.get(tenant))
        }
        signals = [found.outcome for found in standing if found.outcome in SIGNALS]
        judge = partial(self._engine.judge_examined, mail, kept.passages, [*dict.fromkeys(signals)], findings)
        result = judge()
        # A rule that matched at the time stands, if too little was kept to match it again.
        left_open = {found.outcome for found in result.checks if found.check == UNJUDGED}
        earlier = grounds.rules_for(recipient) if recipient in grounds.recipients else ()
        if matches := [match for match in earlier if match.outcome in left_open]:
            mail.results[MATCHED] = matches
            return judge()
        return result


def findings_in(mail: Mail, kept: Kept, rulebook: Rulebook) -> Findings:
    """A topic of which the history may not have everything is left open."""
    lacking = ["text"] * (not kept.has_all_text)
    lacking += ["link"] * (kept.hosts is None and not kept.texts_show_links)
    lacking += ["attachment", "attachment_type", "attachment_problem"] * (kept.files is None)
    if not kept.has_all_fields:
        headers = {topic for topic in rulebook.topics if topic.startswith(HEADER)}
        lacking += headers - {HEADER + "from", HEADER + "subject"}
    return rulebook.examine_kept(mail, kept.size, kept.authenticated_author, lacking)


def _stands(result: CheckResult) -> bool:
    return result.check not in _FOUND_AFRESH and result.effect not in _OF_THE_MOMENT
