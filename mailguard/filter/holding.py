"""Puts a message in the quarantine, for any front end."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence

from mailguard.config import Config
from mailguard.core.verdict import Decision
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address
from mailguard.filter.gateway import Gateway, Mail
from mailguard.filter.header_edits import results_edit
from mailguard.filter.outgoing import is_all_for_neighbours
from mailguard.filter.signing import signing_of
from mailguard.message.headers.field_text import header_of
from mailguard.records.history.entry import headlines
from mailguard.records.quarantine.envelope import HeldEnvelope, HoldReason
from mailguard.records.quarantine.sender_notices import note_untold


async def hold(
    gateway: Gateway,
    mail: Mail,
    sender: Address,
    recipients: Sequence[tuple[Address, Decision]],
    origin: Mapping[str, str],
    trace: bytes,
) -> Reply:
    """The reply accepts it only once it is on disk. `trace` is our Received header."""
    reply = await stage(gateway, mail, sender, recipients, origin, trace)
    return await commit(gateway, mail) if reply.accepted else reply


async def stage(
    gateway: Gateway,
    mail: Mail,
    sender: Address,
    recipients: Sequence[tuple[Address, Decision]],
    origin: Mapping[str, str],
    trace: bytes,
) -> Reply:
    """The first half of `hold`, after which the message is on disk, but out of sight."""
    config, spool = gateway.config, gateway.setup.spool
    return await _stored(
        mail, lambda: spool.stage(envelope_to_hold(config, mail, sender, recipients, origin, trace), mail.raw)
    )


async def commit(gateway: Gateway, mail: Mail) -> Reply:
    def store() -> None:
        gateway.setup.spool.commit(mail.envelope.id)
        if (mail.envelope.leaves or mail.envelope.login) and not is_all_for_neighbours(
            mail.envelope, gateway.config
        ):
            note_untold(gateway.config, mail.envelope)

    return await _stored(mail, store)


async def _stored(mail: Mail, store: Callable[[], None]) -> Reply:
    try:
        await asyncio.to_thread(store)
    except OSError as error:
        return Reply(451, "4.3.0 Cannot store the message, try again later", f"quarantine: {error}")
    return Reply(250, f"2.0.0 Quarantined (id {mail.envelope.id})", fate="quarantined")


def envelope_to_hold(
    config: Config,
    mail: Mail,
    sender: Address,
    recipients: Sequence[tuple[Address, Decision]],
    origin: Mapping[str, str],
    trace: bytes,
) -> HeldEnvelope:
    author, subject, _ = headlines(header_of(mail.raw))
    results = results_edit(mail, config)
    return HeldEnvelope(
        id=mail.envelope.id,
        held_at=time.time(),
        sender=sender,
        recipients=[address for address, _ in recipients],
        origin=dict(origin),
        from_stranger=mail.envelope.arrival == "direct",
        trace=trace.decode(),
        score=min(decision.score for _, decision in recipients),
        author=author,
        subject=subject,
        genuine_results=results.genuine,
        results_header=results.ours,
        check_passages=[
            (place.decode(), text.decode(errors="replace"))
            for result in mail.all_results()
            for place, text in result.passages
        ],
        leaves=mail.envelope.leaves and any(decision.leaves for _, decision in recipients),
        signing=signing_of(mail, config),
        signs=_signs([decision for _, decision in recipients]),
        reasons=[
            HoldReason(decision.score, decision.rule, to.path in mail.envelope.local_recipients)
            for to, decision in recipients
        ],
    )


def _signs(decisions: Sequence[Decision]) -> list[str]:
    """A release names them to any recipient, so only those count that each tenant found."""
    by_tenant: dict[str, list[str]] = {}
    for decision in decisions:
        by_tenant.setdefault(decision.tenant, []).extend(decision.signs)
    first, *others = by_tenant.values()
    return [name for name in dict.fromkeys(first) if all(name in theirs for theirs in others)]
