"""Teaches and forgets messages as people hand them in, where a report stands for what is attached to it."""

from collections.abc import Iterable, Iterator

from mailguard.message.reports import reported_messages
from mailguard.training.intake import Material
from mailguard.training.trainer import LearnResult, Teaching, Trainer
from mailguard.verdict import Label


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

    def materials(self, raws: Iterable[bytes], label: Label) -> Iterator[Material]:
        originals = (original for raw in raws for original in self.originals(raw, label))
        return Material.of_each(originals, self._trainer.config)

    def learn(self, teachings: Iterable[Teaching]) -> LearnResult:
        """A report that was once learned as a message of its own is then no lesson any more."""
        outcome = self._trainer.learn(teachings, self._layer)
        if self._covers and (learned := self._trainer.find(self._layer, self._covers)):
            self._trainer.forget(list(learned), self._layer)
        return outcome


def learn_message(trainer: Trainer, raw: bytes, label: Label, layer: str, teacher: str) -> LearnResult:
    unwrapping = Unwrapping(trainer, layer)
    materials = unwrapping.materials([raw], label)
    return unwrapping.learn(Teaching(material, label, teacher=teacher) for material in materials)


def forget_messages(trainer: Trainer, raws: Iterable[bytes], layer: str) -> tuple[int, int]:
    """How many lessons were forgotten, and how many distinct messages were named."""
    digests: set[bytes] = set()
    for raw in raws:
        own, reported = trainer.material(raw).digest, reported_messages(raw, "spam")
        if not reported or trainer.find(layer, [own]):
            digests.add(own)
            continue
        attached = {trainer.material(message).digest for message in reported}
        if not reported_messages(raw, "ham"):
            # A forward with a note can only have taught them as spam.
            known = trainer.find(layer, list(attached))
            attached -= {digest for digest, (_, note) in known.items() if note.label == "ham"}
        digests |= attached or {own}
    return trainer.forget(list(digests), layer), len(digests)
