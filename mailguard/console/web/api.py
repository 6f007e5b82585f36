"""The HTTP API."""

import base64
from typing import Any

import msgspec
from flask import Blueprint, abort, request

from mailguard.console.web.context import (
    config,
    history_query,
    judge,
    label_from,
    message_from,
    person_from,
    row_limit,
)
from mailguard.console.web.errands import release_slot
from mailguard.console.web.openapi import Api
from mailguard.core.verdict import Action, Verdict
from mailguard.learning.training.messages import UnreadableMailError, learn_message
from mailguard.learning.training.trainer import LearnResult, open_trainer
from mailguard.records.history.comparison import Comparison, compare
from mailguard.records.history.database import open_history
from mailguard.records.history.entry import CheckSummary, Entry
from mailguard.records.history.reasons import Pull, Reasons
from mailguard.records.history.teaching import take_back, teach
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery
from mailguard.records.quarantine.manager import Quarantine, Release
from mailguard.store.inspection import Summary, summarise
from mailguard.store.lessons import layer_of

blueprint = Blueprint("api", __name__, url_prefix="/api/v1")
api = Api(blueprint)

_CLUES = 15


class Checked(msgspec.Struct):
    verdict: Verdict
    score: float
    action: Action
    rule: str
    category: str
    checks: list[CheckSummary]
    clues: list[Pull]


class Explained(Entry, frozen=True):
    clues: list[Pull]


class HeldInFull(HeldMessage, frozen=True):
    message_base64: str


class Forgotten(msgspec.Struct):
    forgotten: int


class Deleted(msgspec.Struct):
    id: str


@api.operation("POST /check", "user", takes_mail=True)
def check() -> Checked:
    """Score a message. Nothing is recorded."""
    _, result = judge(_message(), request.args.get("user", ""))
    found = result.evidence.clues(_CLUES) if result.evidence else []
    clues = [Pull(clue.word, clue.weight) for clue in found]
    its, checks = result.overall, list(map(CheckSummary.of, result.checks))
    return Checked(its.verdict, its.score, its.action, its.rule, its.category, checks, clues)


@api.operation("POST /learn", "label", "user", takes_mail=True)
def learn() -> LearnResult:
    """Learn a message. A repeat changes nothing, and the other label corrects it."""
    label, person, raw = (
        label_from(request.args.get("label")),
        person_from(request.args.get("user", "")),
        _message(),
    )
    with open_trainer(config()) as trainer:
        try:
            return learn_message(trainer, raw, label, layer_of(person), "api")
        except UnreadableMailError as error:
            abort(400, f"{error}.")


@api.operation("GET /verdicts", "q", "verdict", "status", "disagree", "before", "limit")
def verdicts() -> list[Entry]:
    """Search the history, newest first."""
    with open_history(config(), create=True) as history:
        return history.search(history_query())


@api.operation("GET /verdicts/{id}")
def verdict(mail_id: str) -> Explained:
    """One verdict, with its main clues."""
    with open_history(config(), create=True) as history:
        entry, (_, passages, weights) = history.entry(mail_id), history.text(mail_id)
    return Explained(**msgspec.structs.asdict(entry), clues=Reasons(passages, weights).clues(_CLUES))


@api.operation("POST /verdicts/{id}/learn", "label", "user")
def learn_from_history(mail_id: str) -> LearnResult:
    """Learn a message that is in the history."""
    label, person = label_from(request.args.get("label")), person_from(request.args.get("user", ""))
    return teach(config(), [mail_id], label, person, "api")


@api.operation("POST /verdicts/{id}/forget", "user")
def forget_from_history(mail_id: str) -> Forgotten:
    """Take back the lesson of a message that is in the history."""
    return Forgotten(take_back(config(), mail_id, person_from(request.args.get("user", ""))))


@api.operation("GET /comparison")
def comparison() -> Comparison:
    """How the verdicts on observed mail compare with the other filter's."""
    with open_history(config(), create=True) as history:
        return compare(history)


@api.operation("GET /quarantine", "q", "recipient", "before", "limit")
def quarantine() -> list[HeldMessage]:
    """Search the held mail, newest first."""
    text, recipient, before = (request.args.get(name, "") for name in ("q", "recipient", "before"))
    return Quarantine(config()).search(HeldQuery(text, recipient, before), limit=row_limit())[0]


@api.operation("GET /quarantine/{id}")
def held_message(mail_id: str) -> HeldInFull:
    """A held message, with its bytes."""
    held, raw = Quarantine(config()).read(mail_id)
    return HeldInFull(**msgspec.structs.asdict(held), message_base64=base64.b64encode(raw).decode())


@api.operation("POST /quarantine/{id}/release", "recipient")
def release(mail_id: str) -> Release:
    """Deliver a held message and learn it as ham. It stays held for any recipient that it does not reach."""
    with release_slot():
        return Quarantine(config()).release(mail_id, request.args.get("recipient", ""))


@api.operation("DELETE /quarantine/{id}", "recipient")
def delete(mail_id: str) -> Deleted:
    """Delete a held message."""
    Quarantine(config()).delete(mail_id, request.args.get("recipient", ""))
    return Deleted(mail_id)


@api.operation("GET /stats")
def stats() -> Summary:
    """What has been learned."""
    return summarise(config())


@api.operation("GET /openapi.json")
def description() -> dict[str, Any]:
    """This description."""
    return api.description()


def _message() -> bytes:
    if request.mimetype.startswith("multipart/form") or request.is_json or request.content_encoding:
        abort(415, "Send the message itself as the body, as `curl --data-binary @FILE` does.")
    return message_from(request.get_data())
