"""What an evaluation found. Its fields are the keys of the JSON, and rates are in percent."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import get_args

from mailguard.cli.common.everyday import EverydayTrial
from mailguard.cli.evaluation.metrics import Band, Ranking
from mailguard.cli.evaluation.model import Result
from mailguard.cli.evaluation.modes import Curve, has_both_classes, ranking_of
from mailguard.config.filter import FilterSettings
from mailguard.core.verdict import RuleCode, Verdict

HAM_LOSSES = (1.0, 0.3, 0.1, 0.0)
# Evenly spaced in log-odds, as nearly all scores lie close to 0 or 1.
HISTOGRAM_EDGES = (0, *(1 / (1 + 10 ** (-step / 3)) for step in range(-17, 18)), 1)


@dataclass(frozen=True)
class Suggestion:
    ham_loss_at_most: float
    cutoff: float
    ham_marked: float
    spam_caught: float


@dataclass(frozen=True)
class Misjudged:
    source: str
    label: str
    verdict: Verdict
    score: float


@dataclass(frozen=True)
class BeforeTraining:
    """The mail that came while the lessons were too few to judge it."""

    spam: int
    ham: int
    spam_marked: int
    ham_marked: int


@dataclass(frozen=True)
class Findings:
    """Those from `ham_marked` to `histogram` leave out all the mail of `before_training`."""

    scorer: str
    roca_error: float
    roca_error_interval: tuple[float, float]
    spam_missed_at_tenth_percent: float
    roc: list[tuple[float, float]]
    learning_curve: Curve
    confusion: dict[str, dict[str, int]]
    unfamiliar: dict[str, int]
    """How much of each label was held under the cutoff."""
    before_training: BeforeTraining
    everyday: EverydayTrial
    ham_marked: float | None
    precision: float | None
    recall: float | None
    brier: float | None
    suggested_cutoffs: list[Suggestion]
    calibration: list[Band]
    histogram: list[Band]
    misjudged: list[Misjudged]


@dataclass(frozen=True)
class Report:
    mode: str
    spam: int
    ham: int
    spam_above: float
    ham_below: float
    starter: bool
    """Whether any of the scorers had it."""
    scorers: list[Findings]

    @classmethod
    def of(
        cls, mode: str, contenders: list[FilterSettings], results: list[Result], scorers: list[Findings]
    ) -> "Report":
        cutoffs = contenders[0].spam_above, contenders[0].ham_below
        has_starter = any(settings.has_starter for settings in contenders)
        return cls(mode, *_by_class(results), *cutoffs, has_starter, scorers)


def label_of(result: Result) -> str:
    return "spam" if result.labelled.is_spam else "ham"


def findings(scorer: str, results: list[Result], learning_curve: Curve, everyday: list[Result]) -> Findings:
    judged = [result for result in results if result.is_trained]
    early = [result for result in results if not result.is_trained]
    everything, trained = ranking_of(results), ranking_of(judged)
    tally = Counter((label_of(result), result.decision.verdict) for result in results)
    unfamiliar = Counter(label_of(result) for result in judged if result.decision.rule == RuleCode.UNFAMILIAR)
    caught, marked = _by_class(_marked(judged))
    return Findings(
        scorer=scorer,
        roca_error=everything.error(),
        roca_error_interval=everything.error_interval(),
        spam_missed_at_tenth_percent=everything.spam_missed(0.1),
        roc=everything.roc(),
        learning_curve=learning_curve,
        confusion={
            label: {verdict: tally[label, verdict] for verdict in get_args(Verdict)}
            for label in ("ham", "spam")
        },
        unfamiliar={label: unfamiliar[label] for label in ("ham", "spam")},
        before_training=BeforeTraining(*_by_class(early), *_by_class(_marked(early))),
        everyday=EverydayTrial(len(everyday), [result.labelled.name for result in _marked(everyday)]),
        ham_marked=_percent(marked, len(trained.ham)),
        precision=_percent(caught, caught + marked),
        recall=_percent(caught, len(trained.spam)),
        brier=trained.brier() if judged else None,
        suggested_cutoffs=_suggestions(judged) if has_both_classes([r.labelled for r in judged]) else [],
        calibration=trained.bands(),
        histogram=trained.bands(HISTOGRAM_EDGES),
        misjudged=_misjudged(judged + _marked(early)),
    )


def _marked(results: list[Result]) -> list[Result]:
    return [result for result in results if result.decision.verdict == "spam"]


def _by_class(results: list[Result]) -> tuple[int, int]:
    spam = sum(result.labelled.is_spam for result in results)
    return spam, len(results) - spam


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _suggestions(judged: list[Result]) -> list[Suggestion]:
    ranking = Ranking(
        [result.labelled.is_spam for result in judged], [result.decision.score for result in judged]
    )
    # A share that comes to less than one message cannot be measured.
    losses = [loss for loss in HAM_LOSSES if not loss or len(ranking.ham) >= math.ceil(100 / loss)]
    return [
        Suggestion(loss, cutoff, *ranking.rates_at(cutoff))
        for loss in losses
        if (cutoff := ranking.cutoff(loss)) is not None
    ]


def _misjudged(judged: list[Result]) -> list[Misjudged]:
    """The worst first: ham that was marked, then spam that was not."""
    wrong = [
        Misjudged(result.labelled.name, label_of(result), result.decision.verdict, result.decision.score)
        for result in judged
        if result.labelled.is_spam != (result.decision.verdict == "spam")
    ]
    return sorted(
        wrong,
        key=lambda mistake: (mistake.label, mistake.score if mistake.label == "spam" else -mistake.score),
    )
