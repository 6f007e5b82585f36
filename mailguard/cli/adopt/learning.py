"""Teaches the site a sample, and tries it on the mail that was held back."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mailguard.cli.adopt.reading import Specimen
from mailguard.core.faults import log_skipped, together_or_alone
from mailguard.core.verdict import Label, Verdict
from mailguard.filter.model import Model
from mailguard.filter.word_score import verdict_of
from mailguard.learning.training.trainer import LearnResult, Teaching, Trainer
from mailguard.message.features.tokens import Bags, Scan
from mailguard.store.lessons import SITE, chunks
from mailguard.store.snapshot import Snapshot

TEACHER = "adopt"

Trial = Counter[tuple[Label, Verdict]]
"""How many messages of each label got each verdict."""


def learn(trainer: Trainer, specimens: Iterable[Specimen]) -> LearnResult:
    def teaching(specimen: Specimen) -> Teaching:
        known = trainer.find(SITE, [specimen.material.digest]).values()
        # The message may have lain in its folder since before somebody corrected it.
        gives_way = any(not note.presumed and note.teacher != TEACHER for _, note in known)
        presumed = specimen.presumed or gives_way
        return Teaching(specimen.material, specimen.label, teacher=TEACHER, presumed=presumed)

    return trainer.learn(map(teaching, specimens), SITE)


def never_learned(trainer: Trainer, held_back: Sequence[Specimen]) -> list[Specimen]:
    """The held-back messages, without any that the site was taught at some other time."""
    known = trainer.find(SITE, [specimen.material.digest for specimen in held_back])
    return [specimen for specimen in held_back if specimen.material.digest not in known]


def try_on(trainer: Trainer, specimens: Sequence[Specimen]) -> Trial:
    """Judge the messages by the site's words and cutoffs."""
    config, trial = trainer.config, Trial()
    snapshot = Snapshot(config.state_dir)
    snapshot.refresh()
    model = Model(snapshot, config)
    for some in chunks(specimens):
        bags = together_or_alone(
            _bags_of, list(some), lambda bad, error: log_skipped(bad.material.name, error)
        )
        for specimen, bag in zip(some, bags, strict=True):
            if bag:
                [opinion] = model.site_opinions(bag, [specimen.material.signals])
                trial[specimen.label, verdict_of(opinion.score, config.filter)] += 1
    return trial


def _bags_of(specimens: list[Specimen]) -> list[Bags]:
    bags = Scan([specimen.material.passages for specimen in specimens]).bags()
    return list(map(bags.only, bags.spans()))
