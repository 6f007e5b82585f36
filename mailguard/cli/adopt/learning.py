"""Teaches the site a sample, and tries it on the mail that was held back and on everyday mail."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mailguard.cli.adopt.reading import Specimen
from mailguard.cli.common.everyday import EverydayTrial, everyday_mail
from mailguard.config import Config
from mailguard.core.faults import log_skipped, together_or_alone
from mailguard.core.verdict import Label, Verdict
from mailguard.filter.model import Model
from mailguard.filter.word_score import verdict_of
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import LearnResult, Teaching, Trainer
from mailguard.message.features.tokens import Bags, Scan
from mailguard.services.actor import at_the_shell
from mailguard.services.audit import record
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

    outcome = trainer.learn(map(teaching, specimens), SITE)
    record(at_the_shell(trainer.config), "learn", method=TEACHER, count=outcome.new + outcome.corrected)
    return outcome


def never_learned(trainer: Trainer, held_back: Sequence[Specimen]) -> list[Specimen]:
    """The held-back messages, without any that the site was taught at some other time."""
    known = trainer.find(SITE, [specimen.material.digest for specimen in held_back])
    return [specimen for specimen in held_back if specimen.material.digest not in known]


def try_on(trainer: Trainer, specimens: Sequence[Specimen]) -> Trial:
    verdicts = _verdicts(trainer.config, [specimen.material for specimen in specimens])
    pairs = zip(specimens, verdicts, strict=True)
    return Trial((specimen.label, verdict) for specimen, verdict in pairs if verdict)


def try_on_everyday_mail(trainer: Trainer) -> EverydayTrial:
    mail = [
        Material.of(message.raw, trainer.config, message.source, with_signals=True)
        for message in everyday_mail()
    ]
    pairs = zip(mail, _verdicts(trainer.config, mail), strict=True)
    return EverydayTrial(len(mail), [material.name for material, verdict in pairs if verdict == "spam"])


def _verdicts(config: Config, mail: Sequence[Material]) -> Iterator[Verdict | None]:
    """By the site's words and cutoffs. None for a message that could not be read."""
    snapshot = Snapshot(config.state_dir)
    snapshot.refresh()
    model = Model(snapshot, config)
    for some in chunks(mail):
        bags = together_or_alone(_bags_of, list(some), lambda bad, error: log_skipped(bad.name, error))
        for material, bag in zip(some, bags, strict=True):
            opinion = model.site_opinions(bag, [material.signals])[0] if bag else None
            yield verdict_of(opinion.score, config.filter) if opinion else None


def _bags_of(mail: list[Material]) -> list[Bags]:
    bags = Scan([material.passages for material in mail]).bags()
    return list(map(bags.only, bags.spans()))
