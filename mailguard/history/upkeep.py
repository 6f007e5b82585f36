"""Learning from the history, and taking entries out of it."""

import contextlib
import time

from mailguard.config import Config
from mailguard.db.database import NoStoreError
from mailguard.errors import MailguardError
from mailguard.history.database import open_history
from mailguard.history.recording import FILE_NAME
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
            teachings.append(Teaching(Material(digest, passages), label, teacher=teacher))
        with open_trainer(config) as trainer:
            outcome = trainer.learn(teachings, layer_of(person))
        for mail_id in ids:
            history.amend(mail_id, taught=label)
    return outcome


def erase_person(config: Config, person: str) -> int:
    _remove_damaged_copies(config, time.time())
    try:
        with open_history(config) as history:
            return history.erase(lambda address: config.people.person(address) == person)
    except NoStoreError:
        return 0


def expire_history(config: Config) -> None:
    too_old = time.time() - config.history.days * 86400
    _remove_damaged_copies(config, too_old)
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        history.expire(too_old, config.history.max_bytes)


def _remove_damaged_copies(config: Config, before: float) -> None:
    for path in config.state_dir.glob(f"{FILE_NAME}.damaged-*"):
        if path.lstat().st_mtime < before:
            path.unlink(missing_ok=True)
