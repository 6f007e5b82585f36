"""Sends a held message on its way, once to each recipient."""

import asyncio
import logging

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import RELEASED
from mailguard.delivery.passes import apply_with_pass
from mailguard.delivery.reply import Reply
from mailguard.delivery.submit import submit
from mailguard.learning.training.intake import Material
from mailguard.message.features.passages import passages_of
from mailguard.message.headers.authresults import ResultsEdit
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import edits_for
from mailguard.message.parsed import ParsedMessage, as_far_as_readable
from mailguard.records.quarantine.held import IN_DOUBT, SETTLED, DamagedError, Held
from mailguard.records.quarantine.rescanning import objection_to_release
from mailguard.records.quarantine.shelf import Claim

log = logging.getLogger(__name__)


class NotDeliveredError(MailguardError):
    """A release failed for some recipients, for whom the message is still held."""


def deliver(config: Config, claim: Claim, held: Held, places: list[int]) -> tuple[list[Reply], ParsedMessage]:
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
    edits = edits_for(Header(raw), RELEASED._replace(leaves=held.leaves), held.id, results=results)
    addresses = [address.text for address in recipients]
    head, rest = apply_with_pass(config, "release", edits, addresses, held.trace.encode(), held.leaves)
    _note_attempt(claim, held, places)
    replies = asyncio.run(submit(config, held.sender, recipients, head, rest, held.origin))
    answered = list(zip(places, replies, strict=True))
    held = held.with_state([place for place, reply in answered if reply.in_doubt], IN_DOUBT)
    keep(claim, held.with_state([place for place, reply in answered if reply.accepted], SETTLED))
    return replies, message


def keep(claim: Claim, held: Held) -> None:
    """Saves the recipients' states, or removes the message if none of them is still waiting for it."""
    if held.waiting:
        claim.save_states(held)
    else:
        claim.remove()


def _note_attempt(claim: Claim, held: Held, places: list[int]) -> None:
    """Nothing is sent unless it can be noted who got it. After a crash, this says who may have."""
    try:
        claim.save_states(held.with_state(places, IN_DOUBT))
    except OSError as error:
        # With one recipient left, success only removes the file, which a full disk allows.
        if len(held.waiting) > 1:
            raise
        log.warning("id=%s is released without a note of the attempt: %s", held.id, error)


def material_of(held: Held, message: ParsedMessage) -> Material:
    found = [(place.encode(), text.encode()) for place, text in held.check_passages]
    return Material(message.digest, passages_of(message) + found)
