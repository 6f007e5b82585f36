"""Made-up sites: what each would make of its own later mail, and of mail unlike any that it was taught."""

import random
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mailguard.message.features.passages import BODY
from mailguard.message.features.tokens import Scan
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example, Learner, examples_in, interleave
from mailguard.scoring.table import WordTable
from starter.sources import WRITTEN, Sample, padded

Role = Literal["own", "foreign", "padded", "corrected"]
"""To the site, a message is its own later mail, another source's, its own spam with its own ham for padding,
or much like a spam that somebody has just taught as good."""

SITES = ("nvdimm", "driverdev", "spamassassin", "enron-farmer", "enron-kaminski", "turkish")
TAUGHT_PERCENT = 70
HAM_TO_A_SPAM = 45
_SIZES = ((0, 100), (3, 200), (5, 8), (30, 30), (100, 150), (300, 500), (800, 80))
"""Spam and ham lessons, besides a site that has all, and one that has HAM_TO_A_SPAM."""
_REPLAYED_IN_FULL = 1200
_PRESENT_DAY = ("nvdimm", "driverdev")
_MARKS_OF_TOOLS, _SAME_TOOL = ("old-mailer", "mass-mailer"), 0.6
_SITES_FIELDS = (
    b"to",
    b"received",
    b"sender",
    b"list-id",
    b"precedence",
    b"list-unsubscribe",
    b"archived-at",
)


class Trial(NamedTuple):
    site: str
    """A stream and how much of it was taught. Empty for a site that has no lessons."""
    weight: float
    """Of all the trials of one kind of mail on that site together."""
    role: Role
    layer: Layer
    sample: Sample


def trials(mail: dict[str, list[Sample]]) -> Iterator[Trial]:
    """A layer is good only until the next trial."""
    chance, empty = random.Random(0), Layer()
    for sample in _foreign(mail, "", 4000, chance):
        yield Trial("", 4, "foreign", empty, _by_any_tool(sample, chance))
    for name in filter(mail.__contains__, SITES):
        # The turkish stream is small, and has no headers.
        weight = 0.4 if name == "turkish" else 1
        yield from _replay(mail[name], f"{name} replayed", 18 * weight)
        earlier, later = split(mail[name])
        spam, ham = by_class(earlier)
        lessons = [(spam[len(spam) - count :], ham[-hams:], weight, 60) for count, hams in _SIZES]
        lessons += (spam, ham, 2 * weight, 250), (scarce(spam, ham), ham, 2 * weight, 250)
        for some_spam, some_ham, its_weight, count in lessons:
            layer, site = taught([*some_spam, *some_ham]), f"{name} {len(some_spam)}:{len(some_ham)}"
            for role, its_layer, sample in _on_site(mail, layer, later, count, chance):
                yield Trial(site, its_weight, role, its_layer, sample)


def _on_site(
    mail: dict[str, list[Sample]], layer: Layer, later: list[Sample], count: int, chance: random.Random
) -> Iterator[tuple[Role, Layer, Sample]]:
    later_spam, later_ham = by_class(later)
    for sample in (*_some(later_spam, 2 * count, chance), *_some(later_ham, 2 * count, chance)):
        yield "own", layer, sample
    for sample in padded(_some(later_spam, count // 2, chance), later_ham or mail[WRITTEN], chance):
        yield "padded", layer, sample
    foreign = list(_foreign(mail, later[0].source, count, chance))
    for sample in foreign:
        yield (
            "foreign",
            layer,
            as_received(sample, chance.choice(later_spam)) if chance.random() < 0.5 else sample,
        )
    for sample in _some(by_class(foreign)[0], 12, chance):
        learner = Learner(layer)
        learner.learn([_example(sample._replace(is_spam=False))])
        spam, ham, words = learner.changes()
        yield "corrected", layer + Layer(spam, ham, (WordTable.of(words),)), _reworded(sample, chance)


def _replay(stream: list[Sample], site: str, weight: float) -> Iterator[Trial]:
    learner, seen = Learner(), set()
    for number, sample in enumerate(stream):
        if number < _REPLAYED_IN_FULL or number % 2:
            yield Trial(site, weight, "own", learner.layer(), sample)
        if sample.digest not in seen:
            seen.add(sample.digest)
            learner.learn([_example(sample)])


def _foreign(
    mail: dict[str, list[Sample]], source: str, count: int, chance: random.Random
) -> Iterator[Sample]:
    for name, stream in mail.items():
        if stream[0].source == source:
            continue
        spam, ham = by_class(stream)
        everyday = [sample for sample in ham if sample.kind or name == WRITTEN]
        yield from _some(everyday, count, chance)
        yield from _some(
            [sample for sample in ham if not (sample.kind or name == WRITTEN)], count // 6, chance
        )
        # Model-written spam has signals only as often as good mail, so it would teach that they mean nothing.
        if name != WRITTEN:
            yield from _some(spam, count // (2 if name in _PRESENT_DAY else 12), chance)


def split(stream: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    cut = len(stream) * TAUGHT_PERCENT // 100
    return list(stream[:cut]), list(stream[cut:])


def by_class(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    return [sample for sample in samples if sample.is_spam], [
        sample for sample in samples if not sample.is_spam
    ]


def scarce(spam: list[Sample], ham: list[Sample]) -> list[Sample]:
    """An even sample of the spam: one to every HAM_TO_A_SPAM ham, but enough to train a site."""
    return spam[:: len(spam) // max(25, len(ham) // HAM_TO_A_SPAM)]


def taught(samples: Sequence[Sample]) -> Layer:
    learner, (spam, ham) = Learner(), by_class(samples)
    examples = list(map(_example, interleave(spam, ham)))
    learner.learn(examples, settle=False)
    learner.settle(examples)
    return learner.layer()


def as_received(sample: Sample, local: Sample) -> Sample:
    """With the recipient and the route of a message that came to the site."""
    passages = [passage for passage in sample.passages if passage[0] not in _SITES_FIELDS]
    passages += [passage for passage in local.passages if passage[0] in _SITES_FIELDS]
    return sample._replace(bag=Scan([passages]).bags())


def _reworded(sample: Sample, chance: random.Random) -> Sample:
    """As good mail, with a fifth of its words changed."""

    def reword(text: bytes) -> bytes:
        return b" ".join(
            [word if chance.random() < 0.8 else b"%x" % chance.getrandbits(32) for word in text.split()]
        )

    passages = [(place, reword(text) if place == BODY else text) for place, text in sample.passages]
    return sample._replace(is_spam=False, bag=Scan([passages]).bags())


def _by_any_tool(sample: Sample, chance: random.Random) -> Sample:
    """Spammers change their programs, so the other signals must earn a weight without these."""
    if not sample.is_spam or chance.random() < _SAME_TOOL:
        return sample
    return sample._replace(signals=[name for name in sample.signals if name not in _MARKS_OF_TOOLS])


def _example(sample: Sample) -> Example:
    return examples_in(sample.bag, [sample.is_spam])[0]


def _some(samples: Sequence[Sample], count: int, chance: random.Random) -> list[Sample]:
    return chance.sample(samples, min(count, len(samples)))
