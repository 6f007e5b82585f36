"""Reads and changes a person's preferences. Every host applies a change within seconds."""

import contextlib
import time

from mailguard.config import Config
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.db.database import NoStoreError
from mailguard.store.preferences import Preference, Preferences
from mailguard.store.store import open_store


def all_preferences(config: Config) -> dict[str, Preference]:
    """Of those who have changed anything."""
    with contextlib.suppress(NoStoreError), open_store(config) as store:
        return Preferences(store.database).by_person(config.people)
    return {}


def preference_of(config: Config, person: str) -> Preference:
    return all_preferences(config).get(person, Preference())


def choose(config: Config, person: str, preference: Preference) -> None:
    with open_trainer(config) as trainer, trainer.changing():
        Preferences(trainer.store.database).put(person, preference, int(time.time()), config.people)
