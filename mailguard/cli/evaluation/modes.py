"""The ways to try a scorer on a stream. In each, a message is judged before it is learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mailguard.cli.evaluation.metrics import Ranking
from mailguard.cli.evaluation.model import Result, ScratchModel
from mailguard.cli.evaluation.stream import LabelledMail
from mailguard.config.filter import FilterSettings
from mailguard.core.errors import MailguardError

Stream = Sequence[LabelledMail]
Curve = list[tuple[int, float]]
"""Numbers of messages, each with its (1-ROCA)%."""

_CURVE_POINTS = 30
_CURVE_HALVINGS = 5


class Run(NamedTuple):
    results: list[Result]
    last_model: ScratchModel


def ranking_of(results: Sequence[Result]) -> Ranking:
    return Ranking(
        [result.labelled.is_spam for result in results], [result.decision.score for result in results]
    )


def has_both_classes(stream: Stream) -> bool:
    return len({labelled.is_spam for labelled in stream}) == 2


@dataclass(frozen=True)
class Replay:
    delay: int = 0
    mistakes_only: bool = False

    def __str__(self) -> str:
        taught = "mistakes" if self.mistakes_only else "every message"
        return f"replay, teaching {taught} " + (f"{self.delay} messages later" if self.delay else "at once")

    def run(self, stream: Stream, settings: FilterSettings) -> Run:
        model, results = ScratchModel(settings), []
        for at, labelled in enumerate(stream):
            results.append(model.judge(labelled))
            if at >= self.delay:
                due, decision, _ = results[at - self.delay]
                if not self.mistakes_only or decision.verdict != ("spam" if due.is_spam else "ham"):
                    model.teach(due)
        return Run(results, model)

    def learning_curve(self, stream: Stream, settings: FilterSettings, results: list[Result]) -> Curve:
        """Over all the messages so far."""
        ends = np.unique(np.linspace(0, len(results), _CURVE_POINTS + 1, dtype=int)).tolist()
        return [(end, ranking_of(results[:end]).error()) for end in ends if has_both_classes(stream[:end])]


class _Split:
    """Learns one part of the stream in bulk, and judges another."""

    def splits(self, stream: Stream) -> list[tuple[list[LabelledMail], list[int]]]:
        """For each round, the mail to learn and the positions of the mail to judge."""
        raise NotImplementedError

    def run(self, stream: Stream, settings: FilterSettings) -> Run:
        results: dict[int, Result] = {}
        for lessons, positions in self.splits(stream):
            model = ScratchModel.fitted(settings, lessons)
            results |= {at: model.judge(stream[at]) for at in positions}
        return Run([results[at] for at in sorted(results)], model)

    def learning_curve(self, stream: Stream, settings: FilterSettings, results: list[Result]) -> Curve:
        """The first round again, with all of its lessons, every second one, every fourth, and so on."""
        lessons, positions = self.splits(stream)[0]
        spam, ham = ([s for s in lessons if s.is_spam == wanted] for wanted in (True, False))
        curve = []
        for stride in (2**halvings for halvings in range(_CURVE_HALVINGS, -1, -1)):
            if stride <= min(len(spam), len(ham)):
                some = spam[::stride] + ham[::stride]
                model = ScratchModel.fitted(settings, some)
                judged = [model.judge(stream[at]) for at in positions]
                curve.append((len(some), ranking_of(judged).error()))
        return curve


@dataclass(frozen=True)
class HoldOut(_Split):
    share: float

    def __str__(self) -> str:
        return f"hold-out of the last {100 * self.share:g}%"

    def splits(self, stream: Stream) -> list[tuple[list[LabelledMail], list[int]]]:
        cut = len(stream) - round(len(stream) * self.share)
        learned = {labelled.digest for labelled in stream[:cut]}
        positions = [at for at in range(cut, len(stream)) if stream[at].digest not in learned]
        for part, mail in (("learn", stream[:cut]), ("judge", [stream[at] for at in positions])):
            if not has_both_classes(mail):
                raise MailguardError(f"a {self} does not leave both spam and ham to {part}")
        return [(list(stream[:cut]), positions)]


@dataclass(frozen=True)
class KFold(_Split):
    folds: int

    def __str__(self) -> str:
        return f"{self.folds}-fold cross-validation"

    def splits(self, stream: Stream) -> list[tuple[list[LabelledMail], list[int]]]:
        """Each class is dealt out in turn. Copies of a message share a fold, lest one give another away."""
        fold_of: dict[bytes, int] = {}
        dealt = {True: 0, False: 0}
        for labelled in stream:
            if labelled.digest not in fold_of:
                fold_of[labelled.digest] = dealt[labelled.is_spam] % self.folds
                dealt[labelled.is_spam] += 1
        if min(dealt.values()) < self.folds:
            raise MailguardError(
                f"{self} needs {self.folds} distinct messages of each class, "
                f"and there are {dealt[True]} spam and {dealt[False]} ham"
            )
        return [
            (
                [labelled for labelled in stream if fold_of[labelled.digest] != fold],
                [at for at, labelled in enumerate(stream) if fold_of[labelled.digest] == fold],
            )
            for fold in range(self.folds)
        ]


Mode = Replay | HoldOut | KFold
