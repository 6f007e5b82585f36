"""What rules or other cutoffs would have changed, had they stood when the history's mail arrived.

Each entry is decided again from its grounds: once with today's cutoffs and the rules that matched
at the time, and once with the tried cutoffs, and the tried rules ahead of those.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from mailguard.config import Config
from mailguard.config.cutoffs import check_cutoff_order
from mailguard.config.rules import Rule
from mailguard.config.section import ConflictError
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import MATCHED, UNJUDGED, CheckResult, Decision, administrators_rule
from mailguard.filter.grounds import Grounds, unpack_grounds
from mailguard.filter.parts import as_from_outside
from mailguard.filter.recipients import Policies, Recipients
from mailguard.filter.replay import findings_in
from mailguard.filter.rules.rulebook import Findings, Rulebook
from mailguard.filter.word_score import WordScore
from mailguard.records.history.database import History, Query, open_history
from mailguard.records.history.entry import Entry
from mailguard.records.history.kept import Kept
from mailguard.store.snapshot import read_manifest, snapshot_dir

_PAGE = 500
_NO_GROUNDS = "older entries"


class BadCutoffsError(MailguardError):
    """They are not numbers from 0 to 1, or are out of order."""


class Change(NamedTuple):
    entry: Entry
    before: Decision
    after: Decision
    taught: str

    @property
    def warning(self) -> str:
        if self.taught == "ham" and self.after.verdict == "spam":
            return "taught as ham"
        return "taught as spam" if self.taught == "spam" and self.after.verdict == "ham" else ""


@dataclass
class RuleCounts:
    """How many messages one tried rule matched, changed or could not judge."""

    matched: int = 0
    changed: int = 0
    unjudged: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    """The topics for want of which it could not be judged."""


@dataclass
class Trial:
    by_rule: dict[str, RuleCounts]
    examined: int = 0
    unjudged: int = 0
    """Of those examined, the messages that have no grounds, and so could not be decided again."""
    is_cut_short: bool = False
    changes: list[Change] = field(default_factory=list)
    """Newest first."""

    @property
    def hams_caught(self) -> int:
        return sum(change.warning == "taught as ham" for change in self.changes)


@dataclass(slots=True)
class _Message:
    """What the tried rules make of one message, over all its recipients and the attempts to deliver it."""

    matched: set[str] = field(default_factory=set)
    unknown: dict[str, set[str]] = field(default_factory=dict)
    has_grounds: bool = False
    change: Change | None = None
    changed_by: set[str] = field(default_factory=set)


def try_on_history(
    config: Config,
    rules: Sequence[Rule],
    since: float,
    most: int | None = None,
    cutoffs: Mapping[str, float | None] | None = None,
    tenant: str = "",
) -> Trial:
    """`cutoffs` take the place of the site's or the tenant's, by their names in `filter`."""
    trial = Trial({rule.name: RuleCounts() for rule in rules})
    replay = _Replay(config, rules, _with_cutoffs(config, cutoffs, tenant) if cutoffs else None)
    messages: dict[str, _Message] = {}
    with open_history(config, tenant=tenant) as history:
        for number, entry in enumerate(_newest(history, since)):
            if number == most:
                trial.is_cut_short = True
                break
            name, packed, kept = history.grounds(entry.id)
            message = messages.setdefault(name, _Message())
            if kept.size and (grounds := unpack_grounds(packed)):
                message.has_grounds = True
                replay.attempt(entry, _only_for(entry, grounds) if tenant else grounds, kept, message)
            else:
                message.unknown = {rule: {_NO_GROUNDS} for rule in trial.by_rule} | message.unknown
    for message in messages.values():
        _count(message, trial)
    return trial


def _newest(history: History, since: float) -> Iterator[Entry]:
    """The entries that were judged. No rule would have seen the others."""
    query = Query(since=since, limit=history.page_size(_PAGE))
    while entries := history.search(query):
        yield from (entry for entry in entries if entry.verdict != "none")
        query = replace(query, before=entries[-1].id)


def _only_for(entry: Entry, grounds: Grounds) -> Grounds:
    """Without the recipients and the login that a tenant's view of the entry lacks."""
    theirs = {to: own for to, own in grounds.recipients.items() if printable(to, 320) in entry.recipients}
    envelope = grounds.envelope
    if envelope.login and not entry.login:
        envelope = as_from_outside(envelope)
    return structs.replace(
        grounds, envelope=structs.replace(envelope, recipients=tuple(theirs)), recipients=theirs
    )


class _Replay:
    def __init__(self, config: Config, rules: Sequence[Rule], tried: Config | None) -> None:
        self._policies = Policies(config)
        self._tried_policies = Policies(tried) if tried else self._policies
        with contextlib.suppress(MailguardError, OSError):
            choices = read_manifest(snapshot_dir(config.state_dir)).filtering
            self._policies.follow(choices)
            self._tried_policies.follow(choices)
        self._rulebook, self._names = (
            Rulebook(rules, config.people, config.tenancy),
            {rule.name for rule in rules},
        )

    def attempt(self, entry: Entry, grounds: Grounds, kept: Kept, message: _Message) -> None:
        mail = grounds.as_mail(kept)
        findings = findings_in(mail, kept, self._rulebook)
        words = {address: theirs.words for address, theirs in grounds.recipients.items()}
        differing: set[CheckResult] = set()

        def words_for(address: str, _layer: str) -> WordScore | None:
            return words.get(address, grounds.site_words)

        def at_the_time(address: str, _score: float | None) -> tuple[CheckResult, ...]:
            return grounds.rules_for(address)

        def with_tried(address: str, score: float | None) -> tuple[CheckResult, ...]:
            earlier = at_the_time(address, score)
            tried = self._tried(findings, address, score, earlier, message)
            differing.update({*tried} ^ {result for result in earlier if result.outcome in self._names})
            return *tried, *(result for result in earlier if result.outcome not in self._names)

        recipients = Recipients(
            self._tried_policies, mail.envelope, mail.all_results(), words_for, with_tried
        )
        after = recipients.fates()
        # Where the same rules match, only their order can differ, and for that it takes two.
        rules_differ = differing or any(len(theirs.rules) > 1 for theirs in grounds.recipients.values())
        if message.change or not (rules_differ or self._tried_policies is not self._policies):
            return
        before = recipients._replace(policies=self._policies, rules_for=at_the_time).fates()
        for address in words:
            was, now = _as_acted_on(before.for_recipient(address)), _as_acted_on(after.for_recipient(address))
            if (was.verdict, was.action) != (now.verdict, now.action):
                message.change = Change(entry, was, now, _taught(entry))
                deciders = {administrators_rule(now.rule)} & self._names
                if rules_differ:
                    message.changed_by = deciders or {result.outcome for result in differing}
                return

    def _tried(
        self,
        findings: Findings,
        address: str,
        score: float | None,
        earlier: Sequence[CheckResult],
        message: _Message,
    ) -> list[CheckResult]:
        """A match that was made at the time stands if it is open now."""
        matches = []
        for result in self._rulebook.results(findings, address, score):
            name = result.outcome
            if result.check == MATCHED:
                message.matched.add(name)
                matches.append(result)
            elif result.check == UNJUDGED:
                topics = self._rulebook.unknown_topics(name, findings, address, score)
                message.unknown.setdefault(name, set()).update(topics)
                matches += [match for match in earlier if match.outcome == name]
        return matches


def _with_cutoffs(config: Config, cutoffs: Mapping[str, float | None], tenant: str) -> Config:
    try:
        if tenant:
            own = structs.replace(config.tenants[tenant], **cutoffs)
            config = structs.replace(config, tenants={**config.tenants, tenant: own})
        else:
            config = structs.replace(config, filter=structs.replace(config.filter, **cutoffs))
        check_cutoff_order(config)
    except ConflictError as error:
        raise BadCutoffsError(f"those cutoffs cannot be tried: {error}") from None
    return config


def _as_acted_on(decision: Decision) -> Decision:
    """The decision with the action that it would have had, even if the filter only observes."""
    return decision._replace(action=decision.would or decision.action, would="")


def _count(message: _Message, trial: Trial) -> None:
    trial.examined += 1
    trial.unjudged += not message.has_grounds
    trial.changes += [message.change] if message.change else []
    for name in message.matched:
        trial.by_rule[name].matched += 1
    for name in message.changed_by:
        trial.by_rule[name].changed += 1
    for name in message.unknown.keys() - message.matched:
        trial.by_rule[name].unjudged += 1
        trial.by_rule[name].unknown.update(sorted(message.unknown[name]))


def _taught(entry: Entry) -> str:
    """The label that anybody taught it. One lesson of ham is enough for a warning."""
    labels = {lesson.label for lesson in entry.lessons}
    if entry.status == "released" or any(fate.status == "released" for fate in entry.fates):
        labels.add("ham")
    return "ham" if "ham" in labels else "spam" if "spam" in labels else ""
