"""The API's operations on the report, the overview's plots, words and rules."""

import contextlib
from datetime import datetime

import msgspec
from flask import abort, request

from mailguard.console.web.api import api
from mailguard.console.web.context import MOST_DAYS, actor, context, number_from
from mailguard.console.web.openapi import Parameter
from mailguard.console.web.rules import CUTOFFS, MOST_TRIED, cutoffs_from, draft_from
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Action, Decision, Verdict
from mailguard.records.history.trends import Trends
from mailguard.services import history, status
from mailguard.services.actor import NotAllowedError
from mailguard.services.parts import PartStatus, part_statuses
from mailguard.services.report import Report, make_report
from mailguard.services.trials import BadCutoffsError, Trial, rules_in_force, try_rules
from mailguard.store.db.database import NoStoreError, StoreError

_TELLING_WORDS, _LONGEST_TEXT = 20, 500
_CUTOFF = {"type": "number", "exclusiveMinimum": 0, "maximum": 1}


class Word(msgspec.Struct):
    word: str
    probability: float
    spam: int
    ham: int
    """How many lessons of each label hold it."""


class LiveRule(msgspec.Struct):
    name: str
    action: str | None
    lean: float | None
    matched: int
    decided: int
    last_match: datetime | None


class TriedRule(msgspec.Struct):
    name: str
    matched: int
    changed: int
    unjudged: int
    unknown: list[str]
    """What the history has too little of, to judge it."""


class TriedFate(msgspec.Struct):
    verdict: Verdict
    action: Action
    rule: str

    @classmethod
    def of(cls, decision: Decision) -> "TriedFate":
        return cls(decision.verdict, decision.would or decision.action, decision.rule)


class Change(msgspec.Struct):
    id: str
    subject: str
    before: TriedFate
    after: TriedFate
    taught: str


class Tried(msgspec.Struct):
    examined: int
    is_cut_short: bool
    hams_caught: int
    """Of the changes to spam, those that were taught as ham."""
    rules: list[TriedRule]
    changes: list[Change]


@api.operation("GET /report", "days")
def report() -> Report:
    """What was filtered in the last 7 days, and what needs attention."""
    return make_report(actor(), number_from("days", 7, MOST_DAYS), lists=context().daemon_status().lists)


@api.operation("GET /trends", "days")
def trends() -> Trends:
    """The figures behind the overview's plots, for up to 30 days unless `days` is given."""
    return history.recent_trends(actor(), number_from("days", 30, MOST_DAYS))


@api.operation("GET /parts")
def parts() -> list[PartStatus]:
    """How the next hop, the resolver, the virus scanner and the last reload fared. Empty for a tenant."""
    return part_statuses(actor())


@api.operation("GET /words", Parameter("q", "A word, two words, a link, or subject:word."))
def words() -> list[Word]:
    """What the lessons say of some words. Without `q`, the most telling of spam and then of ham."""
    if text := request.args.get("q", "").strip()[:_LONGEST_TEXT]:
        try:
            return [Word(*word) for word in status.look_up(actor(), [text])]
        except (StoreError, NotAllowedError):
            raise
        except MailguardError as error:
            abort(400, f"{error}.")
    with contextlib.suppress(NoStoreError):
        telling = status.most_telling(actor(), _TELLING_WORDS)
        return [Word(*word) for of_label in telling.values() for word in of_label]
    return []


@api.operation("GET /rules")
def live_rules() -> list[LiveRule]:
    """The live rules, with how many messages in the history each matched and decided."""
    hits = history.hits_by_rule(actor())
    return [
        LiveRule(
            rule.name,
            rule.action or None,
            None if rule.lean is msgspec.UNSET else rule.lean,
            hits.matched[rule.name],
            hits.decided[rule.name],
            hits.latest.get(rule.name),
        )
        for rule in rules_in_force(actor())
    ]


@api.operation("POST /rules/test", body="application/yaml")
def try_draft() -> Tried:
    """What the rules in the body, in YAML or JSON, would have changed in recent mail. Nothing is changed."""
    try:
        draft = draft_from(request.get_data().decode(errors="replace"))
    except MailguardError as error:
        abort(400, str(error))
    return _as_tried(try_rules(actor(), draft, most=MOST_TRIED))


@api.operation("POST /cutoffs/test", *(Parameter(name, f"For filter.{name}.", _CUTOFF) for name in CUTOFFS))
def try_cutoffs() -> Tried:
    """What these cutoffs would have changed in recent mail. One that is left out stays as it is."""
    try:
        return _as_tried(try_rules(actor(), (), most=MOST_TRIED, cutoffs=cutoffs_from(request.args)))
    except BadCutoffsError as error:
        abort(400, str(error))


def _as_tried(trial: Trial) -> Tried:
    rules = [
        TriedRule(name, counts.matched, counts.changed, counts.unjudged, list(counts.unknown))
        for name, counts in trial.by_rule.items()
    ]
    changes = [
        Change(entry.id, entry.subject, TriedFate.of(before), TriedFate.of(after), taught)
        for entry, before, after, taught in trial.changes
    ]
    return Tried(trial.examined, trial.is_cut_short, trial.hams_caught, rules, changes)
