"""Release a held message: scan it again, send it once to each recipient, and learn it as ham."""

import asyncio
import logging

import msgspec

from mailguard.authentication.reports.enclosed import enclosed_reports
from mailguard.authentication.signing.keyring import Keyring
from mailguard.authentication.signing.signers import SigningError, signer_for
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.faults import log_skipped, skipping_on_fault
from mailguard.core.safetext import printable
from mailguard.core.verdict import RELEASED, RuleCode
from mailguard.delivery.passes import apply_with_pass
from mailguard.delivery.reply import Reply
from mailguard.delivery.submit import submit
from mailguard.filter.checks.report import is_among
from mailguard.learning.training.correspondents import learn_release
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.message.attachments.clamd import ScanError, scan
from mailguard.message.evidence import evidence_of
from mailguard.message.headers.authresults import ResultsEdit
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import edits_for
from mailguard.message.parsed import ParsedMessage, as_far_as_readable
from mailguard.records.history.settlements import Settlement, note_fates
from mailguard.records.quarantine.envelope import DISCARDED, IN_DOUBT, SETTLED, DamagedError, HeldEnvelope
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.storage import Claim, save_or_remove
from mailguard.services.actor import Actor, Needs, User, cause_for, person_for
from mailguard.services.audit import record
from mailguard.services.held_mail import explaining_absence, recipient_to_settle
from mailguard.store.lessons import layer_of

log = logging.getLogger(__name__)

_MOST_CAUSES = 20


class NotDeliveredError(MailguardError):
    """A release failed for some recipients, for whom the message is still held."""


class NextHopError(NotDeliveredError):
    """The next hop is down or silent, so another message would fare no better."""


class Release(msgspec.Struct, frozen=True):
    """A message that was delivered. `warning` says why it was not learned, if so."""

    id: str
    recipients: list[str]
    reply: str
    warning: str
    authors: list[str]
    """The addresses in its From header."""


@Needs("correct", tenants=True, users=True)
def release(actor: Actor, mail_id: str, recipient: str = "") -> Release:
    """An operator's release teaches the site or their tenant, and a user's only their own lessons."""
    config, recipient = actor.config, recipient_to_settle(actor, [mail_id], recipient)
    with (
        explaining_absence(actor, mail_id, recipient),
        Quarantine(config, actor.tenant).settling(mail_id, recipient) as (claim, held, places),
    ):
        if "@" not in recipient.strip()[1:]:
            places = [place for place in places if held.states[place] not in DISCARDED.values()]
        if not places:
            raise NotDeliveredError(
                f"{mail_id} was not released: its recipients deleted it. Name one to release it to"
            )
        replies, message = _deliver(config, claim, held, places)
    answers = [(held.recipients[place].text, told) for place, told in zip(places, replies, strict=True)]
    reached = [(to, told) for to, told in answers if told.accepted]
    if doubtful := [to for to, told in answers if told.in_doubt]:
        record(actor, "release", owners=doubtful, message=mail_id, in_doubt=True)
    if reached:
        record(actor, "release", owners=[to for to, _ in reached], message=mail_id)
        names, reply = [printable(to, 320) for to, _ in reached], printable(str(reached[0][1]))
        log.info("id=%s released from the quarantine to <%s>: %s", mail_id, ",".join(names), reply)
        note_fates(config, [Settlement(mail_id, "released", to, str(told)) for to, told in reached])
        if any(held.reasons[place].rule == RuleCode.VIRUS for place in places):
            warning = "It was held as a virus, so it was not learned."
        elif _is_dmarc_report(config, message, [to for to, _ in reached]):
            warning = "It is a DMARC report, so it was not learned."
        else:
            warning = _learn(actor, held, message, [to for to, _ in reached])
    if len(reached) < len(answers):
        is_down = any(told.cause for told in replies)
        raise (NextHopError if is_down else NotDeliveredError)(_failure(mail_id, answers))
    return Release(mail_id, names, reply, warning, list(message.authors))


def objection_to_release(config: Config, raw: bytes) -> str:
    """A release goes past the filter, so the message is scanned again, with the signatures of today."""
    if not (address := config.checks.clamav):
        return ""
    try:
        found = asyncio.run(scan(address, raw, config.checks.clamav_timeout_seconds))
    except ScanError as error:
        return f"it must be scanned first, and {error}"
    return found.virus and f"ClamAV finds {found.virus} in it"


def _deliver(
    config: Config, claim: Claim, held: HeldEnvelope, places: list[int]
) -> tuple[list[Reply], ParsedMessage]:
    """A reply for each of the recipients at these places, and the message."""
    raw = claim.message()
    if not held.is_whole(raw):
        raise DamagedError(
            f"{held.id} was cut short or changed on disk, so it was not released. "
            f"`mailguard quarantine show {held.id}` prints what is left"
        )
    if objection := objection_to_release(config, raw):
        raise NotDeliveredError(f"{held.id} is still held: {objection}")
    message = as_far_as_readable(raw, config.filter.subject_tag)
    recipients = [held.recipients[place] for place in places]
    results = ResultsEdit(
        config.people.server_names,
        0 if held.from_stranger else held.genuine_results,
        config.server.name.lower() if held.results_header else "",
        held.results_header,
    )
    released = RELEASED._replace(leaves=held.leaves, signs=tuple(held.signs))
    edits = _signed(config, held, edits_for(Header(raw), released, held.id, results=results))
    addresses = [address.text for address in recipients]
    head, rest = apply_with_pass(config, "release", edits, addresses, held.trace.encode(), held.leaves)
    _note_attempt(claim, held, places)
    replies = asyncio.run(submit(config, held.sender, recipients, head, rest, held.origin))
    answered = list(zip(places, replies, strict=True))
    held = held.with_state([place for place, reply in answered if reply.in_doubt], IN_DOUBT)
    save_or_remove(claim, held.with_state([place for place, reply in answered if reply.accepted], SETTLED))
    return replies, message


def _signed(config: Config, held: HeldEnvelope, edits: HeaderEdits) -> HeaderEdits:
    if not held.signing or held.signing.domain not in config.signing.names:
        return edits
    try:
        signer = signer_for(Keyring(config), held.signing, held.id)
    except SigningError as error:
        raise NotDeliveredError(f"{held.id} is still held: {error}") from None
    return signer.signed(edits) if signer else edits


def _note_attempt(claim: Claim, held: HeldEnvelope, places: list[int]) -> None:
    """Nothing is sent unless it can be noted who got it. After a crash, this says who may have."""
    try:
        claim.save_states(held.with_state(places, IN_DOUBT))
    except OSError as error:
        # With one recipient left, success only removes the file, which a full disk allows.
        if len(held.waiting) > 1:
            raise
        log.warning("id=%s is released without a note of the attempt: %s", held.id, error)


def _is_dmarc_report(config: Config, message: ParsedMessage, readers: list[str]) -> bool:
    address = config.dmarc.report_address
    if address and all(is_among(reader, [address], config) for reader in readers):
        with skipping_on_fault("a released DMARC report"):
            return bool(enclosed_reports(message).reports)
    return False


def _learn(actor: Actor, held: HeldEnvelope, message: ParsedMessage, readers: list[str]) -> str:
    """Mail must get through while the store is down, so a failure only returns a warning."""
    try:
        found = [(place.encode(), text.encode()) for place, text in held.check_passages]
        material = Material(message.digest, evidence_of(message, with_signals=False).passages + found)
    except Exception as error:
        log_skipped(f"the lesson of id={held.id}", error)
        return "It could not be read, so it was not learned."
    try:
        with open_trainer(actor.config) as trainer:
            if isinstance(actor, User):
                trainer.learn([Teaching(material, "ham", teacher="release")], layer_of(actor.person))
            else:
                learn_release(
                    trainer, material, map(actor.config.people.person, readers), layer_of(person_for(actor))
                )
    except (MailguardError, OSError) as error:
        return f"It could not be learned as ham: {cause_for(actor.tenant, error)}"
    return ""


def _failure(mail_id: str, answers: list[tuple[str, Reply]]) -> str:
    failed = [(to, told) for to, told in answers if not told.accepted]
    causes = "; ".join(f"<{printable(to)}>: {printable(str(told))}" for to, told in failed[:_MOST_CAUSES])
    others = ", but reached its other recipients" if len(failed) < len(answers) else ""
    if any(told.in_doubt for _, told in failed):
        fate = "may have been delivered, as the next hop took it and did not answer. It"
    else:
        fate = "was not delivered and"
    return f"{mail_id} {fate} is still held for {causes}{others}"
