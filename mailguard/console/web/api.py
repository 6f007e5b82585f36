"""The HTTP API."""

import base64
from dataclasses import replace
from typing import Any

import msgspec
from flask import Blueprint, abort, request

from mailguard.console.web.context import (
    MOST_DAYS,
    actor,
    context,
    flag_from,
    history_query,
    label_from,
    message_from,
    number_from,
    person_from,
    row_limit,
)
from mailguard.console.web.jobs import release_slot
from mailguard.console.web.openapi import DATE, FLAG, MAIL, Api, Parameter
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Action, Verdict
from mailguard.learning.training.messages import UnreadableMailError
from mailguard.records.dmarc.summary import DomainSummary
from mailguard.records.history.comparison import Comparison
from mailguard.records.history.entry import CheckSummary, Entry
from mailguard.records.history.reasons import Pull
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery
from mailguard.services import campaigns, dmarc, held_mail, history, lessons, recall, senders, status
from mailguard.services import release as releases
from mailguard.services.lessons import LearnResult
from mailguard.services.trials import try_message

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
    starter: float
    """The starter's part of the log-odds."""


class Explained(Entry, frozen=True):
    clues: list[Pull]


class HeldInFull(HeldMessage, frozen=True):
    message_base64: str


class Passage(msgspec.Struct):
    place: str
    pieces: list[Pull]
    """Together they are its text."""


class Forgotten(msgspec.Struct):
    forgotten: int


class Deleted(msgspec.Struct):
    id: str


@api.operation("POST /check", "user", body=MAIL)
def check() -> Checked:
    """Score a message. Nothing is recorded."""
    _, result = try_message(actor(), context().engine, _message(), _person())
    found = result.evidence.clues(_CLUES) if result.evidence else []
    clues = [Pull(clue.word, clue.weight) for clue in found]
    starter = result.evidence.opinion.parts().starters_total if result.evidence else 0.0
    decision, checks = result.overall, list(map(CheckSummary.of, result.checks))
    return Checked(
        decision.verdict,
        decision.score,
        decision.action,
        decision.rule,
        decision.category,
        checks,
        clues,
        starter,
    )


@api.operation("POST /learn", "label", "user", body=MAIL)
def learn() -> LearnResult:
    """Learn a message. A repeat changes nothing, and the other label corrects it."""
    label, person = label_from(request.args.get("label")), _person()
    try:
        return lessons.teach_message(actor(), _message(), label, person)
    except UnreadableMailError as error:
        abort(400, f"{error}.")


@api.operation(
    "GET /verdicts",
    "q",
    Parameter("sender", "Words that must all be in the envelope's sender or in From."),
    Parameter("recipient", "An address, an @domain, or part of one."),
    Parameter("login", "Only mail that this person sent, under any of their names."),
    Parameter("since", "From this day on, in the server's time zone.", DATE),
    Parameter("until", "To the end of this day.", DATE),
    "verdict",
    "status",
    "disagree",
    Parameter("undecided", "Only mail that neither the filter nor anybody else has judged.", FLAG),
    Parameter("untaught", "Only mail that nobody has judged.", FLAG),
    "before",
    Parameter("after", "For the page before: the first id of this one."),
    "limit",
)
def verdicts() -> list[Entry]:
    """Search the history, newest first."""
    query = replace(history_query(), undecided=flag_from("undecided"), untaught=flag_from("untaught"))
    return history.search(actor(), query)


@api.operation("GET /verdicts/{id}")
def verdict(mail_id: str) -> Explained:
    """One verdict, with its main clues."""
    entry, reasons = history.explain(actor(), mail_id)
    return Explained(**msgspec.structs.asdict(entry), clues=reasons.clues(_CLUES))


@api.operation("GET /verdicts/{id}/text")
def scored_text(mail_id: str) -> list[Passage]:
    """The text that was scored, with each word's weight. It is empty for those who may not read it."""
    _, reasons = history.explain(actor(), mail_id)
    return [Passage(place, [Pull(*piece) for piece in pieces]) for place, pieces in reasons.stretches()]


@api.operation("POST /verdicts/{id}/learn", "label", "user")
def learn_from_history(mail_id: str) -> LearnResult:
    """Learn a message that is in the history."""
    return lessons.teach(actor(), [mail_id], label_from(request.args.get("label")), _person())


@api.operation("POST /verdicts/{id}/forget", "user")
def forget_from_history(mail_id: str) -> Forgotten:
    """Take back the lesson of a message that is in the history."""
    return Forgotten(lessons.take_back(actor(), mail_id, _person()))


@api.operation("GET /comparison")
def comparison() -> Comparison:
    """How the verdicts on observed mail compare with the other filter's."""
    return history.compare(actor())


@api.operation("GET /quarantine", "q", "recipient", "before", "limit")
def quarantine() -> list[HeldMessage]:
    """Search the held mail, newest first."""
    text, recipient, before = (request.args.get(name, "") for name in ("q", "recipient", "before"))
    return held_mail.search(actor(), HeldQuery(text, recipient, before), limit=row_limit()).messages


@api.operation("GET /quarantine/{id}")
def held_message(mail_id: str) -> HeldInFull:
    """A held message, with its bytes."""
    held, raw = held_mail.read(actor(), mail_id)
    return HeldInFull(**msgspec.structs.asdict(held), message_base64=base64.b64encode(raw).decode())


@api.operation(
    "POST /quarantine/{id}/release",
    "recipient",
    Parameter("allow", "Also allow its sender from now on.", FLAG),
)
def release(mail_id: str) -> releases.Release:
    """Deliver a held message and learn it as ham. It stays held for any recipient that it does not reach."""
    recipient, allows = request.args.get("recipient", ""), flag_from("allow")
    with release_slot():
        done = releases.release(actor(), mail_id, recipient)
    if allows:
        try:
            senders.add_author(actor(), "allow", done.authors, recipient)
        except (MailguardError, OSError) as error:
            warning = f"{done.warning} Its sender was not allowed: {error}".strip()
            return msgspec.structs.replace(done, warning=warning)
    return done


@api.operation("DELETE /quarantine/{id}", "recipient")
def delete(mail_id: str) -> Deleted:
    """Delete a held message."""
    held_mail.delete(actor(), mail_id, request.args.get("recipient", ""))
    return Deleted(mail_id)


@api.operation("GET /campaigns", "days", "limit")
def list_campaigns() -> list[campaigns.CampaignSummary]:
    """Groups of near-identical mail. Large ones that await a judgement come first."""
    return campaigns.list_campaigns(actor(), number_from("days", 7, MOST_DAYS), row_limit()).campaigns


@api.operation("GET /campaigns/{id}")
def campaign(mail_id: str) -> campaigns.CampaignDetails:
    """The campaign that a message is a copy of, with what recalls have done."""
    return campaigns.describe(actor(), mail_id)


@api.operation("POST /campaigns/{id}/learn", "label")
def judge_campaign(mail_id: str) -> campaigns.Judgement:
    """Learn a campaign's copies. Ham also releases the held ones, and undoes a recall."""
    label = label_from(request.args.get("label"))
    with release_slot():
        return campaigns.judge(actor(), mail_id, label)


@api.operation("POST /campaigns/{id}/recall", "dry_run")
def recall_campaign(mail_id: str) -> recall.Recall:
    """Move the delivered copies from inboxes to Junk. Each has its own result, which may be a failure."""
    is_trial = flag_from("dry_run")
    with release_slot():
        return recall.recall(actor(), mail_id, is_trial)


@api.operation("DELETE /campaigns/{id}/recall")
def undo_recall(mail_id: str) -> recall.Recall:
    """Put back what was moved."""
    with release_slot():
        return recall.undo_recall(actor(), mail_id)


@api.operation("GET /dmarc", "domain", "days")
def dmarc_summaries() -> list[DomainSummary]:
    """Who sends as each domain, by the DMARC reports of the last 30 days, and whether p=reject is safe."""
    days = number_from("days", dmarc.USUAL_DAYS, dmarc.MOST_DAYS)
    return dmarc.summaries(actor(), request.args.get("domain", ""), days)


@api.operation("GET /stats")
def stats() -> status.Summary:
    """What has been learned."""
    return status.summarise(actor())


@api.operation("GET /openapi.json")
def description() -> dict[str, Any]:
    """This description."""
    return api.description()


def _person() -> str:
    return person_from(request.args.get("user", ""))


def _message() -> bytes:
    if request.mimetype.startswith("multipart/form") or request.is_json or request.content_encoding:
        abort(415, "Send the message itself as the body, as `curl --data-binary @FILE` does.")
    return message_from(request.get_data())
