"""Teach and forget mail, for the site or for one `user`."""

from collections.abc import Iterable, Iterator

from mailguard.campaigns.fingerprint import with_sender_key
from mailguard.config.tenants import owner_of
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Label, RuleCode
from mailguard.learning.mailboxes import Message
from mailguard.learning.training import messages
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import LearnResult as LearnResult
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.records.history.campaigns import sender_key_of
from mailguard.records.history.database import open_history
from mailguard.records.history.entry import Taught
from mailguard.records.quarantine.storage import not_held
from mailguard.services.actor import Actor, Needs, NotAllowedError, User, person_for
from mailguard.services.audit import record, record_each
from mailguard.services.history import filed_as_spam, owners_of
from mailguard.store.lessons import layer_of


class NotScoredError(MailguardError):
    """The history has none of that message's text."""


@Needs("correct", tenants=True, users=True)
def teach(actor: Actor, mail_ids: list[str], label: Label, user: str = "") -> LearnResult:
    """From the history. One bad id stops all. A user can teach only what was filed as spam for them."""
    person = person_for(actor, user)
    if isinstance(actor, User):
        theirs = {filed.id: filed for filed in filed_as_spam(actor)}
        for mail_id in mail_ids:
            if mail_id not in theirs:
                raise not_held(mail_id)
            if theirs[mail_id].needs_administrator:
                raise NotAllowedError("only an administrator can teach this message")
    materials, owners = _materials(actor, mail_ids, person)
    teachings = [Teaching(material, label, teacher=actor.via) for material in materials]
    with open_trainer(actor.config) as trainer:
        outcome = trainer.learn(teachings, layer_of(person))
    record_each(actor, "learn", owners, label=label)
    return outcome


@Needs("correct", tenants=True)
def take_back(actor: Actor, mail_id: str, user: str = "", earlier: Taught | None = None) -> int:
    """Forget the lesson of a history entry, and put back the one it replaced. Returns how many went."""
    layer = layer_of(person := person_for(actor, user))
    [material], owners = _materials(actor, [mail_id], person)
    with open_trainer(actor.config) as trainer:
        forgotten = trainer.forget([material.digest], layer)
        record_each(actor, "forget", owners, count=forgotten)
        if earlier:
            teaching = Teaching(material, earlier.label, earlier.category, earlier.teacher, earlier.presumed)
            trainer.learn([teaching], layer)
            record_each(actor, "learn", owners, label=earlier.label)
    return forgotten


@Needs("correct", tenants=True)
def teach_message(actor: Actor, raw: bytes, label: Label, user: str = "") -> LearnResult:
    """Raises UnreadableMailError if nothing could be made of it."""
    person = person_for(actor, user)
    with open_trainer(actor.config) as trainer:
        outcome = messages.learn_message(trainer, raw, label, layer_of(person), actor.via)
    record(actor, "learn", owners=[person], label=label, new=outcome.new, corrected=outcome.corrected)
    return outcome


@Needs("correct", tenants=True)
def teach_mailboxes(
    actor: Actor, mailboxes: Iterable[tuple[Iterable[Message], Label, str]], user: str = ""
) -> tuple[LearnResult, int]:
    """Each comes with its label and category. Also returns how many forwards were opened."""
    person, labels = person_for(actor, user), set[str]()

    def teachings() -> Iterator[Teaching]:
        for mailbox, label, category in mailboxes:
            labels.add(label)
            for material in unwrapping.materials(mailbox, label):
                yield Teaching(material, label, category, actor.via)

    with open_trainer(actor.config) as trainer:
        unwrapping = messages.Unwrapping(trainer, layer_of(person))
        outcome = unwrapping.learn(teachings())
    taught = ",".join(sorted(labels))
    record(actor, "learn", owners=[person], label=taught, new=outcome.new, corrected=outcome.corrected)
    return outcome, unwrapping.reports


@Needs("correct", tenants=True)
def forget_messages(actor: Actor, mail: Iterable[Message], user: str = "") -> tuple[int, int]:
    """How many lessons were forgotten, and how many distinct messages were named."""
    person = person_for(actor, user)
    with open_trainer(actor.config, create=False) as trainer:
        forgotten, named = messages.forget_messages(trainer, mail, layer_of(person))
    record(actor, "forget", owners=[person], count=forgotten)
    return forgotten, named


def _materials(actor: Actor, mail_ids: list[str], person: str) -> tuple[list[Material], dict[str, list[str]]]:
    """Also whom each lesson concerns: the person, or for the site's, the tenants whose mail it is."""
    materials, owners, tenant_of = [], {}, actor.config.tenancy.of
    with open_history(actor.config, tenant=actor.tenant) as history:
        for mail_id in mail_ids:
            digest, passages, _ = history.text(mail_id)
            if not passages:
                history.entry(mail_id)  # An unknown id has an error of its own.
                raise NotScoredError(f"{mail_id} was not scored, so there is nothing to learn from")
            entry = history.entry(mail_id)
            owners[mail_id] = [person] if person else [owner_of(tenant_of(name)) for name in owners_of(entry)]
            is_report = entry.rule == RuleCode.DMARC_REPORT
            passages = with_sender_key(passages, sender_key_of(history, mail_id))
            materials.append(Material(digest, passages, history.features(mail_id), is_report))
    return materials, owners
