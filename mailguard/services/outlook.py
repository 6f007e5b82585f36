"""What will become of the next such message, after a correction, a release or a change to a list."""

import contextlib
from typing import Literal

from msgspec import Struct, structs

from mailguard.config.people import Party
from mailguard.config.sender_lists import SenderLists
from mailguard.config.tenants import TENANT_PREFIX, owner_of
from mailguard.core.envelope import Envelope
from mailguard.core.reason import Reason
from mailguard.core.safetext import printable
from mailguard.core.verdict import (
    CheckResult,
    Decision,
    Label,
    RuleCode,
    administrators_rule,
    decision_sentence,
)
from mailguard.filter.checks.check import Mail
from mailguard.filter.checks.lists import AllowAndDeny
from mailguard.filter.engine import Engine, FilterResult
from mailguard.filter.grounds import unpack_grounds
from mailguard.filter.recipients import results_for
from mailguard.filter.replay import Replay
from mailguard.message.headers.authresults import ALIGNED
from mailguard.records.history.database import History, NotFoundError, Query, open_history
from mailguard.services.actor import Actor, Needs, person_for
from mailguard.services.senders import author_in
from mailguard.services.trials import anybody_in
from mailguard.store.db.database import StoreError
from mailguard.store.list_entries import ListEntry

Treatment = Literal["delivered", "marked", "held", "refused"]
Cause = Literal["words", "list", "rule", "deception", "forgery", "listing", "campaign", "virus", "other"]
"""What decides. Corrections move `words`, which includes the sender's record, and `campaign`."""

_MOST_RECIPIENTS, _MOST_SEARCHED = 20, 50
_CAUSES: dict[Cause, tuple[str, ...]] = {
    "list": (
        *(RuleCode.ALLOW_ADDRESS, RuleCode.ALLOW_DOMAIN, RuleCode.ALLOW_NETWORK),
        *(RuleCode.DENY_ADDRESS, RuleCode.DENY_DOMAIN, RuleCode.DENY_NETWORK),
    ),
    "deception": (RuleCode.DECEPTION,),
    "forgery": (RuleCode.DMARC, RuleCode.OWN_DOMAIN, RuleCode.PROTECTED_NAME, RuleCode.PADDED_FROM),
    "listing": (RuleCode.LISTED_CLIENT, RuleCode.LISTED_DOMAIN),
    "campaign": (RuleCode.CAMPAIGN,),
    "virus": (RuleCode.VIRUS, RuleCode.TOO_LARGE),
    "words": (
        *(RuleCode.SCORE, RuleCode.STARTER, RuleCode.PADDING, RuleCode.UNFAMILIAR, RuleCode.REPLY),
        *(RuleCode.GOOD_SENDER, RuleCode.BAD_SENDER, RuleCode.GOOD_DOMAIN, RuleCode.BAD_DOMAIN),
        RuleCode.CORRESPONDENT,
    ),
}


class Outlook(Struct, frozen=True):
    """How such a message would be treated now, for some recipients."""

    recipients: tuple[str, ...]
    """Empty if it is about nobody in particular."""
    treatment: Treatment
    is_observed: bool
    """mailguard only observes, so it would not act on this."""
    cause: Cause
    rule: str
    """The code of what decides."""
    name: str
    """The rule's name or the list's entry, if one decides."""
    owner: str
    """Whose list: a person's, a tenant's as `owner_of` names it, or the site's if empty."""
    is_unproven: bool
    """An allow list has its sender, but nothing shows that the mail comes from there."""
    starter: float = 0.0
    """The starter's part of its log-odds of spam."""

    def meets(self, wanted: Label) -> bool:
        """Whether a correction or an entry that asked for `wanted` has its way."""
        return (self.treatment == "delivered") == (wanted == "ham")

    def sentence(self, wanted: Label | None, names_recipients: bool = False) -> str:
        """For operators. It gives the cause, unless all is as `wanted`."""
        is_met = wanted and self.meets(wanted)
        start = "But the" if wanted and not is_met else "The"
        more = " and others" * (len(self.recipients) > 1)
        whom = f" to {self.recipients[0]}{more}" if names_recipients and self.recipients else ""
        treatment = "marked as spam" if self.treatment == "marked" else self.treatment
        fate = f"will be {treatment}"
        if self.is_observed and self.treatment != "delivered":
            fate = f"would be {treatment}, if mailguard were not only observing"
        said = [f"{start} next such message{whom} {fate}."]
        if self.is_unproven and wanted != "spam":
            said.append("Allowing its sender does not count, as nothing proves that it comes from them.")
        if not is_met:
            said.append(self._why(wanted))
        return printable(" ".join(said), 1000)

    def _why(self, wanted: Label | None) -> str:
        if self.cause == "list":
            which = "allow" if self.treatment == "delivered" else "block"
            whose = self.owner.removeprefix(TENANT_PREFIX) or "the site"
            return f"The {which} list of {whose} has {self.name}."
        if self.cause == "rule":
            return f"The rule “{self.name}” decides that."
        if self.rule == RuleCode.SCORE and wanted:
            return "Its words still decide that, until more mail like it is taught."
        return decision_sentence(self.rule)


@Needs("correct", tenants=True, users=True)
def of_message(actor: Actor, engine: Engine, mail_id: str, user: str = "") -> list[Outlook]:
    """For one person, or all its recipients. Empty if the history cannot tell, or it is not the actor's."""
    person = person_for(actor, user)
    with (
        contextlib.suppress(NotFoundError, StoreError, OSError),
        open_history(actor.config, tenant=actor.tenant) as history,
    ):
        return _replayed(history, engine, mail_id, person)
    return []


@Needs("correct", tenants=True, users=True)
def of_entry(actor: Actor, engine: Engine, entry: ListEntry) -> list[Outlook]:
    """For that sender's mail: by their latest message, unless the entry is overruled for all of it."""
    person = person_for(actor, entry.person)
    by_sender = _by_sender_alone(engine, Party(entry.sender), person)
    if not by_sender.meets(entry.label):
        return [by_sender]
    named = SenderLists.of("", deny=[Party(entry.sender)]).deny
    with contextlib.suppress(StoreError, OSError), open_history(actor.config, tenant=actor.tenant) as history:
        for past in history.search(Query(entry.sender, limit=_MOST_SEARCHED)):
            is_theirs = named.closest([author_in(past.author)], past.client).entry
            if is_theirs and (outlooks := _replayed(history, engine, past.id, person)):
                return outlooks
    return [by_sender]


def treatment_of(decision: Decision) -> Treatment:
    """While observing, what it would have been."""
    match decision.would or decision.action:
        case "quarantine":
            return "held"
        case "reject" | "defer":
            return "refused"
    return "marked" if decision.verdict == "spam" and not decision.leaves else "delivered"


def cause_of(rule: str) -> Cause:
    if administrators_rule(rule):
        return "rule"
    return next((cause for cause, rules in _CAUSES.items() if rule in rules), "other")


def _replayed(history: History, engine: Engine, mail_id: str, owner: str) -> list[Outlook]:
    config, recipients = history.config, history.entry(mail_id).recipients
    _, packed, kept = history.grounds(mail_id)
    if not (kept.passages and (grounds := unpack_grounds(packed))):
        return []
    theirs = [
        address
        for address in recipients or [""]
        if owner in ("", config.people.person(address), owner_of(config.tenancy.of(address)))
        and history.tenant in ("", config.tenancy.of(address))
    ]
    replay, alike = Replay(engine), dict[Outlook, list[str]]()
    starter = 0.0
    for address in theirs[:_MOST_RECIPIENTS]:
        outlook = _outlook(engine, result := replay.judge(grounds, kept, address), address)
        if result.evidence and not alike:
            starter = result.evidence.opinion.parts().starters_total
        alike.setdefault(outlook, []).extend([address] if address else [])
    return [
        structs.replace(outlook, recipients=tuple(some), starter=starter) for outlook, some in alike.items()
    ]


def _by_sender_alone(engine: Engine, sender: Party, owner: str) -> Outlook:
    """Judges an empty message that is proven to come from there."""
    is_tenant = owner.startswith(TENANT_PREFIX)
    recipient = anybody_in(engine.config, owner.removeprefix(TENANT_PREFIX)) if is_tenant else owner
    name = "unknown.invalid" if sender.network else sender.spelling
    author = name if "@" in name else f"anybody@{'any' * name.startswith('.')}{name}"
    envelope = Envelope(
        client=str(sender.network[0]) if sender.network else "",
        sender=author,
        recipients=(recipient,) if recipient else (),
    )
    proof = CheckResult(ALIGNED, "pass", domain=author.rpartition("@")[2])
    mail = Mail(envelope, f"From: <{author}>\r\n\r\n".encode(errors="replace"), results={ALIGNED: [proof]})
    return _outlook(engine, engine.judge(mail), recipient)


def _outlook(engine: Engine, result: FilterResult, recipient: str) -> Outlook:
    decision, config = result.overall, engine.config
    theirs = results_for(config.people.person(recipient), result.checks, config.tenancy.of(recipient))
    listed = next((found for found in theirs if found.check == AllowAndDeny.name), None)
    cause, name, owner = cause_of(decision.rule), administrators_rule(decision.rule), ""
    if cause == "list" and listed and listed.reason:
        whose, name = listed.reason.arguments[0], str(listed.reason.arguments[1])
        is_tenants = isinstance(whose, Reason) and whose.arguments
        owner = listed.person or (owner_of(config.tenancy.of(recipient)) if is_tenants else "")
    is_unproven = bool(listed and listed.outcome == "unproven")
    treatment = treatment_of(decision)
    return Outlook((), treatment, bool(decision.would), cause, decision.rule, name, owner, is_unproven)
