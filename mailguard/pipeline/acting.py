"""Carries out the decisions on a message that we deliver ourselves: pass it on, hold it or refuse it."""

import asyncio
import time

from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Transaction
from mailguard.history.entry import headlines
from mailguard.message.fields import split_fields
from mailguard.message.marking import header_end, mark
from mailguard.pipeline.gateway import Gateway, Mail
from mailguard.quarantine.spool import Held
from mailguard.verdict import Decision, Outcome

_REFUSALS = {"reject": (550, "5.7.1 Message rejected as spam"), "defer": (451, "4.7.1 Try again later")}
_TEXTS = {
    ("reject", "virus"): "5.7.1 Message rejected: it holds a virus",
    ("reject", "rule"): "5.7.1 Message rejected by this site's policy",
}
"""In place of those, by the action and the first word of the rule."""


async def carry_out(
    gateway: Gateway, mail: Mail, decisions: list[Decision], transaction: Transaction, trace: bytes
) -> list[Reply]:
    """There is a decision, and a reply, for each of the transaction's recipients."""
    if decisions.count(decisions[0]) == len(decisions):
        return await _act(gateway, mail, decisions[0], transaction, trace)
    # The quarantine keeps one copy for all whose mail is held.
    holds = [one for one in decisions if one.action == "quarantine"]
    held = max(holds, key=lambda one: one.is_by_rule, default=None)
    decisions = [held if held and one.action == "quarantine" else one for one in decisions]
    # Each group needs its own headers, so the next hop gets a transaction for each.
    transaction.close()
    replies: dict[int, Reply] = {}
    for decision in dict.fromkeys(decisions):
        group = [place for place, theirs in enumerate(decisions) if theirs == decision]
        recipients = [transaction.recipients[place] for place in group]
        answers = await _act_on_copy(gateway, mail, decision, transaction, recipients, trace)
        replies.update(zip(group, answers, strict=True))
    return [replies[place] for place in range(len(decisions))]


def outcome_of(reply: Reply, mail: Mail) -> Outcome:
    if reply.accepted:
        return Outcome("quarantined" if reply == _held_reply(mail) else "delivered", str(reply))
    if reply.temporary:
        return Outcome("deferred", str(reply))
    return Outcome(
        "rejected" if reply.code == 550 and mail.envelope.id in reply.text else "refused", str(reply)
    )


def refusal(mail: Mail, decision: Decision) -> Reply | None:
    """What the client is told, if the message is not to be taken."""
    if decision.action not in _REFUSALS:
        return None
    code, text = _REFUSALS[decision.action]
    first_word = decision.rule.replace(":", "-").partition("-")[0]
    return Reply(code, f"{_TEXTS.get((decision.action, first_word), text)} (id {mail.envelope.id})")


async def _act_on_copy(
    gateway: Gateway,
    mail: Mail,
    decision: Decision,
    original: Transaction,
    recipients: list[Address],
    trace: bytes,
) -> list[Reply]:
    copy = original.destination.transaction(original.sender, original.origin, one_reply=False)
    try:
        begun, added = await copy.begin(recipients)
        if not begun.accepted:
            return [begun] * len(recipients)
        sent = iter(await _act(gateway, mail, decision, copy, trace) if copy.recipients else ())
        return [next(sent) if reply.accepted else reply for reply in added]
    finally:
        copy.close()


async def _act(
    gateway: Gateway, mail: Mail, decision: Decision, transaction: Transaction, trace: bytes
) -> list[Reply]:
    if reply := refusal(mail, decision):
        return [reply] * len(transaction.recipients)
    if decision.action == "quarantine":
        transaction.close()
        reply = await asyncio.to_thread(_hold, gateway, mail, decision, transaction, trace)
        return [reply] * len(transaction.recipients)
    tag = gateway.config.filter.subject_tag
    head, rest = await gateway.work_on(
        mail.raw, lambda: mark(mail.raw, decision, mail.envelope.id, tag, trace, mail.results_edit)
    )
    return await transaction.send(head, rest)


def _hold(gateway: Gateway, mail: Mail, decision: Decision, transaction: Transaction, trace: bytes) -> Reply:
    author, subject, _ = headlines(split_fields(mail.raw[: header_end(mail.raw)]))
    held = Held(
        id=mail.envelope.id,
        held_at=time.time(),
        sender=transaction.sender,
        recipients=transaction.recipients,
        origin=dict(transaction.origin),
        from_stranger=mail.envelope.arrival == "direct",
        trace=trace.decode(),
        score=decision.score,
        author=author,
        subject=subject,
        genuine_results=mail.results_edit.genuine,
        results_header=mail.results_edit.ours,
        check_passages=[
            (place.decode(), text.decode(errors="replace"))
            for result in mail.all_results()
            for place, text in result.passages
        ],
    )
    try:
        gateway.setup.spool.put(held, mail.raw)
    except OSError as error:
        return Reply(451, "4.3.0 Cannot store the message, try again later", f"quarantine: {error}")
    return _held_reply(mail)


def _held_reply(mail: Mail) -> Reply:
    return Reply(250, f"2.0.0 Quarantined (id {mail.envelope.id})")
