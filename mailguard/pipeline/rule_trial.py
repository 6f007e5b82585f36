"""What rules would have changed, had they stood first when the history's mail arrived."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple, cast

from mailguard.config import Config
from mailguard.config.cutoffs import Policy, policy_for
from mailguard.config.rules import Rule
from mailguard.envelope import Envelope
from mailguard.history.database import History, Query, open_history
from mailguard.history.entry import Entry, Fate
from mailguard.pipeline.copies import apart, mildest
from mailguard.pipeline.decide import overruled
from mailguard.pipeline.word_score import UNFAMILIAR
from mailguard.plumbing.faults import log_skipped
from mailguard.rules.remembered import remembered_facts
from mailguard.rules.rulebook import Findings, Rulebook, unknown_topics
from mailguard.verdict import BY_RULE, MATCHED, UNJUDGED, Action, CheckResult, Decision, Effect, Verdict

_PAGE = 500
_EFFECTS: dict[str, Effect] = {"virus": "virus", "released": "release", "deny": "deny", "gtube": "deny"}
"""By the first word of the code that decided."""
_CHECK_EFFECTS: dict[tuple[str, str], Effect] = {
    ("reply", "found"): "reply",
    ("list", "possible"): "keep",
    ("self-taught", "spared"): "spare",
    ("self-taught", "tag-only"): "tag-only",
}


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
class Tally:
    """Of one rule, in messages."""

    matched: int = 0
    changed: int = 0
    unjudged: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    """The topics for want of which it could not be judged."""


@dataclass
class Trial:
    tallies: dict[str, Tally]
    examined: int = 0
    is_cut_short: bool = False
    changes: list[Change] = field(default_factory=list)
    """Newest first."""

    @property
    def hams_caught(self) -> int:
        return sum(change.warning == "taught as ham" for change in self.changes)


def try_on_history(config: Config, rules: Sequence[Rule], since: float, most: int | None = None) -> Trial:
    rulebook, trial = Rulebook(rules, config.people), Trial({rule.name: Tally() for rule in rules})
    with open_history(config) as history:
        for entry in _newest(history, since):
            if trial.examined == most:
                trial.is_cut_short = True
                break
            trial.examined += 1
            passages = history.text(entry.id)[1]
            try:
                findings = rulebook.search(remembered_facts(entry, passages, rulebook.topics))
            except Exception as error:
                log_skipped(f"id={entry.id}", error)
                continue
            results, change = _replay(entry, rulebook, findings, config)
            _count(results, trial)
            if change:
                trial.changes.append(Change(entry, *change, _taught(entry)))
                trial.tallies[change[1].rule.partition(":")[2]].changed += 1
    return trial


def _newest(history: History, since: float) -> Iterator[Entry]:
    """Those that were judged. No rule would have seen the others."""
    query = Query(since=since, limit=_PAGE)
    while entries := history.search(query):
        yield from (entry for entry in entries if entry.verdict != "none")
        query = replace(query, before=entries[-1].id)


def _replay(
    entry: Entry, rulebook: Rulebook, findings: Findings, config: Config
) -> tuple[set[CheckResult], tuple[Decision, Decision] | None]:
    """What the rules find for any recipient, and the first fate that they change."""
    via = entry.via
    envelope = Envelope(via, answers_each=via == "lmtp", can_drop_recipients=via == "milter")
    envelope.can_reject = envelope.can_hold = via != "pipe"
    # A lean that was live at the time is in the score already.
    leaned_by = {one.outcome for one in entry.checks if one.check == MATCHED and "leans" in one.sentence}
    score_counts = not leaned_by and all(one.check != "self-taught" for one in entry.checks)

    def policy_of(recipient: str) -> Policy:
        return policy_for(config.people.person(recipient), config)

    found: set[CheckResult] = set()
    before, after = {}, {}
    fates: dict[str, Fate | Entry] = {fate.recipient: fate for fate in entry.fates}
    for to, fate in (fates or {"": entry}).items():
        action = cast(Action, fate.would or fate.action)
        before[to] = Decision(cast(Verdict, fate.verdict), fate.score, action, fate.rule)
        score = fate.score if fate.rule in ("score", UNFAMILIAR) and score_counts else None
        found.update(results := rulebook.results(findings, to, score))
        weighed = _effects(entry, before[to])
        weighed += [
            one for one in _up_to_ruling(results, fate.rule) if not (one.lean and one.outcome in leaned_by)
        ]
        after[to] = overruled(before[to], weighed, policy_of(to), envelope)
    shared = mildest(after.values())
    after = apart(after, shared, policy_of, envelope)
    for to, was in before.items():
        now = after.get(to, shared)
        is_changed = (was.verdict, was.action) != (now.verdict, now.action)
        if is_changed and any(one.rule == now.rule for one in found):
            return found, (was, now)
    return found, None


def _up_to_ruling(results: Sequence[CheckResult], decided_by: str) -> Iterator[CheckResult]:
    """A rule that decided at the time still stands before later ones, though it cannot be judged now."""
    return takewhile(lambda one: one.check != UNJUDGED or BY_RULE + one.outcome != decided_by, results)


def _effects(entry: Entry, decision: Decision) -> list[CheckResult]:
    """The history has no effects, so those that bear on rules are told from what they left behind."""
    effects = [_CHECK_EFFECTS.get((one.check, one.outcome), "") for one in entry.checks]
    effects.append("defer" if decision.action == "defer" else _EFFECTS.get(decision.rule.split("-")[0], ""))
    return [CheckResult("", "", "", effect, decision.rule) for effect in effects if effect]


def _count(results: set[CheckResult], trial: Trial) -> None:
    matched = {one.outcome for one in results if one.check == MATCHED}
    unjudged = {one.outcome: one for one in results if one.check == UNJUDGED and one.outcome not in matched}
    for name in matched:
        trial.tallies[name].matched += 1
    for name, result in unjudged.items():
        trial.tallies[name].unjudged += 1
        trial.tallies[name].unknown.update(unknown_topics(result))


def _taught(entry: Entry) -> str:
    """By whatever way, and by anybody. One lesson of ham is enough to warn of."""
    labels = {lesson.label for lesson in entry.lessons}
    if entry.status == "released" or any(fate.status == "released" for fate in entry.fates):
        labels.add("ham")
    return "ham" if "ham" in labels else "spam" if "spam" in labels else ""
