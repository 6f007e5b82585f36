"""Teaches and forgets messages as people hand them in, where a report stands for what is attached to it."""

from collections.abc import Iterable, Iterator

from mailguard.core.batches import in_batches
from mailguard.core.errors import MailguardError
from mailguard.core.faults import skipping_on_fault
from mailguard.core.verdict import Label
from mailguard.learning.mailboxes import Message
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import LearnResult, Teaching, Trainer
from mailguard.message.user_reports import reported_messages


class UnreadableMailError(MailguardError):
    pass


class Unwrapping:
    """Opens the reports among some messages, and then teaches what came of them."""

    def __init__(self, trainer: Trainer, layer: str) -> None:
        self._trainer, self._layer = trainer, layer
        self._covers: list[bytes] = []
        self.reports = 0

    def originals(self, raw: bytes, label: Label | None) -> list[bytes]:
        """What a report stands for, or the message itself. With no label, only a filter's is opened."""
        if not (reported := reported_messages(raw, label)):
            return [raw]
        self.reports += 1
        self._covers.append(self._trainer.material(raw).digest)
        return reported

    def materials(self, messages: Iterable[Message], label: Label) -> Iterator[Material]:
        """Without the messages that cannot be read, which are named in the log."""
        for batch in in_batches(messages, lambda message: len(message.raw)):
            found = []
            for name, raw in batch:
                with skipping_on_fault(name):
                    found += [
                        self._trainer.material(original, name) for original in self.originals(raw, label)
                    ]
            yield from found

    def learn(self, teachings: Iterable[Teaching]) -> LearnResult:
        """A report that was once learned as a message of its own is then no lesson any more."""
        outcome = self._trainer.learn(teachings, self._layer)
        if self._covers and (learned := self._trainer.find(self._layer, self._covers)):
            self._trainer.forget(list(learned), self._layer)
        return outcome


def learn_message(trainer: Trainer, raw: bytes, label: Label, layer: str, teacher: str) -> LearnResult:
    unwrapping = Unwrapping(trainer, layer)
    materials = list(unwrapping.materials([Message(f"a lesson from {teacher}", raw)], label))
    outcome = unwrapping.learn(Teaching(material, label, teacher=teacher) for material in materials)
    if outcome == LearnResult() and not any(material.is_notice for material in materials):
        raise UnreadableMailError("The message could not be read, so it was not learned")
    return outcome


def forget_messages(trainer: Trainer, messages: Iterable[Message], layer: str) -> tuple[int, int]:
    """How many lessons were forgotten, and how many distinct messages were named."""
    digests: set[bytes] = set()
    for name, raw in messages:
        read = None
        with skipping_on_fault(name):
            attached = {trainer.material(message).digest for message in reported_messages(raw, "spam")}
            read = trainer.material(raw).digest, attached, bool(attached and reported_messages(raw, "ham"))
        if read:
            digests |= _lessons_named(trainer, layer, *read)
    return trainer.forget(list(digests), layer), len(digests)


def _lessons_named(
    trainer: Trainer, layer: str, own: bytes, attached: set[bytes], may_be_ham: bool
) -> set[bytes]:
    if not attached or trainer.find(layer, [own]):
        return {own}
    if not may_be_ham:
        # A forward with a note can only have taught them as spam.
        known = trainer.find(layer, list(attached))
        attached = attached - {digest for digest, (_, note) in known.items() if note.label == "ham"}
    return attached or {own}
