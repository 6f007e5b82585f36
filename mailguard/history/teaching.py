"""Learning from the history."""

from mailguard.config import Config
from mailguard.errors import MailguardError
from mailguard.history.database import open_history
from mailguard.store.lessons import layer_of
from mailguard.training.intake import Material
from mailguard.training.trainer import LearnResult, Teaching, open_trainer
from mailguard.verdict import Label


class NotScoredError(MailguardError):
    """The history has none of that message's text."""


def teach(config: Config, ids: list[str], label: Label, person: str, teacher: str) -> LearnResult:
    """Teach the site, or `person`, from the history. One bad id stops all."""
    with open_history(config) as history:
        teachings = []
        for mail_id in ids:
            history.entry(mail_id)
            digest, passages, _ = history.text(mail_id)
            if not passages:
                raise NotScoredError(f"{mail_id} was not scored, so there is nothing to learn from")
            teachings.append(
                Teaching(Material(digest, passages, history.features(mail_id)), label, teacher=teacher)
            )
        with open_trainer(config) as trainer:
            outcome = trainer.learn(teachings, layer_of(person))
        for mail_id in ids:
            history.amend(mail_id, taught=label)
    return outcome
