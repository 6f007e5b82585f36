"""Learning from the history."""

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Label
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import LearnResult, Teaching, open_trainer
from mailguard.records.history.database import open_history
from mailguard.records.history.entry import Taught
from mailguard.store.lessons import layer_of


class NotScoredError(MailguardError):
    """The history has none of that message's text."""


def teach(config: Config, ids: list[str], label: Label, person: str, teacher: str) -> LearnResult:
    """Teach the site, or `person`, from the history. One bad id stops all."""
    teachings = [Teaching(material, label, teacher=teacher) for material in _materials(config, ids)]
    with open_trainer(config) as trainer:
        return trainer.learn(teachings, layer_of(person))


def take_back(config: Config, mail_id: str, person: str, earlier: Taught | None = None) -> int:
    """Forget the site's lesson, or `person`'s, and put back the one it replaced. Returns how many went."""
    [material] = _materials(config, [mail_id])
    with open_trainer(config) as trainer:
        forgotten = trainer.forget([material.digest], layer_of(person))
        if earlier:
            teaching = Teaching(material, earlier.label, earlier.category, earlier.teacher, earlier.presumed)
            trainer.learn([teaching], layer_of(person))
    return forgotten


def _materials(config: Config, ids: list[str]) -> list[Material]:
    materials = []
    with open_history(config) as history:
        for mail_id in ids:
            digest, passages, _ = history.text(mail_id)
            if not passages:
                history.entry(mail_id)  # An unknown id has an error of its own.
                raise NotScoredError(f"{mail_id} was not scored, so there is nothing to learn from")
            materials.append(Material(digest, passages, history.features(mail_id)))
    return materials
