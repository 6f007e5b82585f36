"""A model in memory that learns as `train` does and judges as `check` does."""

from collections.abc import Iterable

from mailguard.config.filter import FilterSettings
from mailguard.evaluation.stream import LabelledMail
from mailguard.pipeline import policy
from mailguard.scoring.bayes import BayesScorer
from mailguard.scoring.census import Census
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.learner import Example, Learner, examples_in, interleave
from mailguard.verdict import Judgement

_BATCH = 200


class ScratchModel:
    def __init__(self, settings: FilterSettings) -> None:
        self._settings, self._scorer = settings, scorer_for(settings)
        self._learner = Learner()
        self._lessons: dict[bytes, Example] = {}
        self._census: Census | None = None

    @classmethod
    def fitted(cls, settings: FilterSettings, mail: Iterable[LabelledMail]) -> "ScratchModel":
        """As after one `train` of all this mail."""
        model = cls(settings)
        # The first copy of a message counts, and one that has both labels is taken as ham.
        for specimen in sorted(mail, key=lambda specimen: (specimen.digest, specimen.is_spam)):
            model._lessons.setdefault(specimen.digest, _example(specimen))
        spam, ham = ([e for e in model._lessons.values() if e.is_spam == wanted] for wanted in (True, False))
        examples = interleave(spam, ham)
        batches = [examples[at : at + _BATCH] for at in range(0, len(examples), _BATCH)]
        for batch in batches:
            model._learner.learn(batch, settle=False)
        for batch in batches:
            model._learner.settle(batch)
        return model

    def teach(self, specimen: LabelledMail) -> None:
        """As a `train` of this one message: a repeat changes nothing, and the other label corrects."""
        if known := self._lessons.get(specimen.digest):
            if known.is_spam == specimen.is_spam:
                return
            self._learner.count([known], -1)
            self._census = None
        example = self._lessons[specimen.digest] = _example(specimen)
        before = self._learner.layer().lookup(example.keys) if self._census else None
        self._learner.learn([example])
        if self._census and before is not None:
            self._census.add(example.keys, before, self._learner.layer())

    def judge(self, specimen: LabelledMail) -> Judgement:
        layer = self._learner.layer()
        if isinstance(self._scorer, BayesScorer):
            self._census = self._census or self._scorer.take_census(layer)
            scores = self._scorer.score_with(self._census, layer, specimen.bag).scores
        else:
            scores = self._scorer(layer, specimen.bag).scores
        trained = policy.is_trained(layer.spam, layer.ham, self._settings)
        return policy.judge(float(scores[0]), trained, specimen.has_gtube, "", self._settings)


def _example(specimen: LabelledMail) -> Example:
    return examples_in(specimen.bag, [specimen.is_spam])[0]
