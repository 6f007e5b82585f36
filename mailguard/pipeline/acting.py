"""Carries out the decisions on a message that we deliver ourselves: pass it on, hold it or refuse it."""

from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Transaction
from mailguard.message.marking import mark
from mailguard.pipeline.gateway import Gateway, Mail
from mailguard.pipeline.holding import held_reply, hold
from mailguard.verdict import TOO_LARGE, Decision, Outcome

_REFUSALS = {"reject": (550, "5.7.1 Message rejected as spam"), "defer": (451, "4.7.1 Try again later")}
_TEXTS = {
    ("reject", "virus"): "5.7.1 Message rejected: it holds a virus",
    ("reject", "rule"): "5.7.1 Message rejected by this site's policy",
    ("defer", "greylist"): "4.7.1 Greylisted, try again later",
    ("defer", "limited"): "4.7.1 This would pass your account's limit of recipients in an hour",
    ("defer", "suspended"): "4.7.1 Your account is suspended for sending spam: ask your postmaster",
}
"""In place of those, by the action and the first word of the rule."""


async def carry_out(
    gateway: Gateway, mail: Mail, decisions: list[Decision], transaction: Transaction, trace: bytes
) -> list[Reply]:
    """There is a decision, and a reply, for each of the transaction's recipients."""
    if decisions.count(decisions[0]) == len(decisions):
        return await _act(gateway, mail, decisions, transaction, trace)
    # The quarantine keeps one copy for all whose mail is held.
    held = next((one for one in decisions if one.action == "quarantine"), None)
    kinds = [held if held and one.action == "quarantine" else one for one in decisions]
    # Each group needs its own headers, so the next hop gets a transaction for each.
    transaction.close()
    replies: dict[int, Reply] = {}
    for kind in sorted(dict.fromkeys(kinds), key=lambda kind: kind is not held):
        group = [place for place, theirs in enumerate(kinds) if theirs == kind]
        recipients = [(transaction.recipients[place], decisions[place]) for place in group]
        answers = await _act_on_copy(gateway, mail, transaction, recipients, trace)
        # With one answer for all, the client will send it again, and the others would get it at every try.
        if kind is held and not mail.envelope.answers_each and (failed := _first_temporary(answers)):
            return [failed] * len(decisions)
        replies.update(zip(group, answers, strict=True))
    return [replies[place] for place in range(len(decisions))]


def _first_temporary(replies: list[Reply]) -> Reply | None:
    return next((reply for reply in replies if reply.temporary), None)


def outcome_of(reply: Reply, mail: Mail) -> Outcome:
    if reply.accepted:
        is_held = mail.envelope.id in reply.text and reply == held_reply(mail)
        return Outcome("quarantined" if is_held else "delivered", str(reply))
    if reply.temporary:
        return Outcome("deferred", str(reply))
    return Outcome(
        "rejected" if reply.code == 550 and mail.envelope.id in reply.text else "refused", str(reply)
    )


def refusal(mail: Mail, decision: Decision) -> Reply | None:
    """What the client is told, if the message is not to be taken."""
    if decision.action not in _REFUSALS:
        return None
    if (decision.action, decision.rule) == ("reject", TOO_LARGE):
        return Reply(552, f"5.3.4 Message too large to be scanned for viruses (id {mail.envelope.id})")
    code, text = _REFUSALS[decision.action]
    first_word = decision.rule.replace(":", "-").partition("-")[0]
    return Reply(code, f"{_TEXTS.get((decision.action, first_word), text)} (id {mail.envelope.id})")


async def _act_on_copy(
    gateway: Gateway,
    mail: Mail,
    original: Transaction,
    recipients: list[tuple[Address, Decision]],
    trace: bytes,
) -> list[Reply]:
    copy = original.destination.transaction(original.sender, original.origin, one_reply=False)
    try:
        begun, added = await copy.begin([address for address, _ in recipients])
        if not begun.accepted:
            return [begun] * len(recipients)
        decisions = [its for (_, its), reply in zip(recipients, added, strict=True) if reply.accepted]
        sent = iter(await _act(gateway, mail, decisions, copy, trace) if copy.recipients else ())
        return [next(sent) if reply.accepted else reply for reply in added]
    finally:
        copy.close()


async def _act(
    gateway: Gateway, mail: Mail, decisions: list[Decision], transaction: Transaction, trace: bytes
) -> list[Reply]:
    """The recipients' decisions are the same, unless the message is held for them all."""
    decision = decisions[0]
    if reply := refusal(mail, decision):
        return [reply] * len(transaction.recipients)
    if decision.action == "quarantine":
        transaction.close()
        recipients = list(zip(transaction.recipients, decisions, strict=True))
        reply = await hold(gateway, mail, transaction.sender, recipients, transaction.origin, trace)
        return [reply] * len(transaction.recipients)
    tag = gateway.config.filter.subject_tag
    head, rest = await gateway.work_on(
        mail.raw, lambda: mark(mail.raw, decision, mail.envelope.id, tag, trace, mail.results_edit)
    )
    return await transaction.send(head, rest)
