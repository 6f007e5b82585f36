"""Carries out the decisions on a message that we deliver ourselves: pass it on, hold it or refuse it."""

from collections.abc import Awaitable, Callable

from mailguard.authentication.signing.signers import SigningError
from mailguard.config.cutoffs import policy_for
from mailguard.core.verdict import Decision, Outcome, RuleCode
from mailguard.delivery.receipts import Receipts
from mailguard.delivery.reply import Reply, one_for_all
from mailguard.delivery.transaction import Transaction
from mailguard.filter.copies import Copy, copies_to_deliver
from mailguard.filter.gateway import Gateway, Mail
from mailguard.filter.header_edits import header_edits
from mailguard.filter.holding import commit, hold, stage
from mailguard.filter.signing import signer_of

_REFUSALS = {"reject": (550, "5.7.1 Message rejected as spam"), "defer": (451, "4.7.1 Try again later")}
_TEXTS: dict[tuple[str, str], str] = {
    ("reject", RuleCode.VIRUS): "5.7.1 Message rejected: it holds a virus",
    ("defer", RuleCode.GREYLIST): "4.7.1 Greylisted, try again later",
    ("defer", RuleCode.LIMITED): "4.7.1 This would pass your account's limit of recipients in an hour",
    ("defer", RuleCode.SUSPENDED): "4.7.1 Your account is suspended for sending spam: ask your postmaster",
}
"""Texts that replace those of `_REFUSALS`, by the action and the rule."""
_BY_POLICY = "5.7.1 Message rejected by this site's policy"
_HAD_IT = Reply(250, "2.0.0 Delivered at an earlier try")


async def carry_out(
    gateway: Gateway,
    mail: Mail,
    decisions: list[Decision],
    transaction: Transaction,
    trace: bytes,
    shared: Decision | None = None,
) -> list[Reply]:
    """There is a decision, and a reply, for each recipient. `shared` is that of the `FilterResult`."""
    acting = _Acting(gateway, mail, decisions, transaction, trace)
    # Before an LMTP next hop, a lone recipient may be the rest of a message that is being retried.
    is_alone = len(mail.envelope.recipients) < 2 and not gateway.config.server.relay.lmtp
    if mail.envelope.answers_each or is_alone:
        replies = await acting.answer_each()
    else:
        replies = await acting.answer_all(shared)
    return [replies[place] for place in range(len(decisions))]


class _Acting:
    """Acts on one message. Recipients are known by their positions in the transaction."""

    def __init__(
        self, gateway: Gateway, mail: Mail, decisions: list[Decision], transaction: Transaction, trace: bytes
    ) -> None:
        self._gateway, self._mail, self._trace = gateway, mail, trace
        self._decisions, self._transaction = decisions, transaction
        self._held = [place for place, decision in enumerate(decisions) if decision.action == "quarantine"]

    async def answer_each(self) -> dict[int, Reply]:
        replies = await self._hold(self._held) if self._held else {}
        groups: dict[Decision, list[int]] = {}
        for place, decision in enumerate(self._decisions):
            if reply := refusal(self._mail, decision):
                replies[place] = reply
            elif decision.action == "deliver":
                groups.setdefault(decision, []).append(place)
        for decision, places in groups.items():
            replies |= await self._send(Copy(decision, places))
        return replies

    async def answer_all(self, shared: Decision | None) -> dict[int, Reply]:
        """The client hears one answer. Unless that is 250, nothing is held, and it may send to all again."""
        gateway, mail = self._gateway, self._mail
        copies = copies_to_deliver(self._decisions, shared)
        receipts = Receipts(gateway.config.state_dir, mail.envelope, mail.raw)
        earlier = await gateway.work_on(mail.raw, receipts.places) if receipts.may_exist else []
        if not copies:
            return await self.answer_each()
        if len(copies) == 1 and not self._held and not earlier:
            replies = await self._send(copies[0])
        else:
            try:
                replies = await self._split(copies, earlier)
            finally:
                gateway.setup.spool.withdraw(mail.envelope.id)
        if not one_for_all(list(replies.values())).temporary:
            receipts.discard(earlier)
        elif reached := [place for place, reply in replies.items() if reply.accepted]:
            await gateway.work_on(mail.raw, lambda: receipts.save(reached))
        return replies

    async def _split(self, copies: list[Copy], earlier: list[int]) -> dict[int, Reply]:
        replies = dict.fromkeys(earlier, _HAD_IT)
        held = [place for place in self._held if place not in replies]

        def stopped_by(failure: Reply) -> dict[int, Reply]:
            return dict.fromkeys(range(len(self._decisions)), failure) | replies

        # The disk comes first, since a copy that the next hop has taken cannot be called back.
        if held and not (staged := (await self._hold(held, stage))[held[0]]).accepted:
            return stopped_by(staged)
        for decision, places in copies:
            if due := [place for place in places if place not in replies]:
                replies |= await self._send(Copy(decision, due))
            if deferral := next((reply for reply in replies.values() if reply.temporary), None):
                return stopped_by(deferral)
        refused = [place for place, reply in replies.items() if not reply.accepted]
        if len(refused) == len(replies) or not all(map(self._may_hold_for, refused)):
            return stopped_by(replies[refused[0]])
        if refused:
            # The client cannot be told of a refusal for some, so their copy is kept where they can get it.
            return replies | await self._hold(sorted(held + refused))
        return replies | dict.fromkeys(held, await commit(self._gateway, self._mail)) if held else replies

    def _may_hold_for(self, place: int) -> bool:
        """A mailbox's refusal, as when it is full, reaches the client when it sends to that one alone."""
        config = self._gateway.config
        policy = policy_for(config.people.person(self._mail.envelope.recipients[place]), config)
        return policy.at_most != "deliver" and not config.server.relay.lmtp

    async def _hold(
        self, places: list[int], store: Callable[..., Awaitable[Reply]] = hold
    ) -> dict[int, Reply]:
        original = self._transaction
        original.close()
        recipients = [(original.recipients[place], self._decisions[place]) for place in places]
        reply = await store(
            self._gateway, self._mail, original.sender, recipients, original.origin, self._trace
        )
        return dict.fromkeys(places, reply)

    async def _send(self, copy: Copy) -> dict[int, Reply]:
        mail, original, config = self._mail, self._transaction, self._gateway.config

        def edited() -> tuple[bytes, memoryview]:
            edits = header_edits(mail, copy.decision, config)
            if config.signing.domains and (signer := signer_of(mail, config, self._gateway.setup.keyring)):
                edits = signer.signed(edits)
            return edits.apply(self._trace)

        try:
            head, rest = await self._gateway.work_on(mail.raw, edited)
        except SigningError as error:
            return dict.fromkeys(copy.places, cannot_sign(error))
        if len(copy.places) == len(self._decisions):
            return dict(enumerate(await original.send(head, rest)))
        original.close()
        recipients = [original.recipients[place] for place in copy.places]
        replies = await original.destination.deliver(original.sender, original.origin, recipients, head, rest)
        return dict(zip(copy.places, replies, strict=True))


def cannot_sign(error: SigningError) -> Reply:
    return Reply(451, "4.3.5 Cannot sign the message, try again later", str(error))


def outcome_of(reply: Reply) -> Outcome:
    if reply.fate:
        return Outcome(reply.fate, str(reply))
    return Outcome(
        "delivered" if reply.accepted else "deferred" if reply.temporary else "refused", str(reply)
    )


def refusal(mail: Mail, decision: Decision) -> Reply | None:
    """What the client is told, if the message is not to be taken."""
    if decision.action not in _REFUSALS:
        return None
    if (decision.action, decision.rule) == ("reject", RuleCode.TOO_LARGE):
        return Reply(552, f"5.3.4 Message too large to be scanned for viruses (id {mail.envelope.id})")
    code, text = _REFUSALS[decision.action]
    if decision.action == "reject" and decision.is_by_rule:
        text = _BY_POLICY
    text = f"{_TEXTS.get((decision.action, decision.rule), text)} (id {mail.envelope.id})"
    return Reply(code, text, fate="rejected" if decision.action == "reject" else "")
