"""Checking, copying, backing up and restoring a whole store."""

import contextlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mailguard.config import Config
from mailguard.db.copying import copy_tables
from mailguard.db.database import NoStoreError, StoreError
from mailguard.db.sqlite import DamagedStoreError, set_aside
from mailguard.errors import MailguardError
from mailguard.plumbing.statedir import draft_name, make_private_dir, open_private, remove_leftovers, sync_dir
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Learner
from mailguard.store.lessons import AGREED, CATEGORY_PREFIX, SHARE_PREFIX
from mailguard.store.publish import publish_committed, store_is_lost
from mailguard.store.schema import TABLES
from mailguard.store.senders import SENDERS, all_records
from mailguard.store.snapshot import has_words
from mailguard.store.store import FILE_NAME, Store, open_file, open_store
from mailguard.training.fitting import Categories


def verify(store: Store) -> int:
    """Raise StoreError unless every layer's counts are the sum of its lessons. Returns how many there are."""
    with store.database.reading():
        store.database.check_integrity()
        store.embeddings.verify()
        unchecked, categories, total = store.words.layers(), Categories(), 0

        def compare(name: str, learner: Learner) -> None:
            row = unchecked.pop(name, None)
            spam, ham, (keys, counts) = learner.changes()
            stored_keys, stored_counts = store.words.everything(name)
            is_equal = np.array_equal(keys, stored_keys) and np.array_equal(counts, stored_counts)
            if not row or row[:2] != (spam, ham) or not is_equal:
                raise StoreError(
                    f"{store.location}: the counts of {name or 'the site'} differ from its lessons"
                )

        for name in store.lessons.layers():
            learner = Learner(Layer())
            for lessons in store.lessons.load(store.lessons.oldest_first(name)):
                learner.count([lesson.example for lesson in lessons])
                categories.count(lessons)
                total += len(lessons)
            compare(name, learner)
        for category, learner in categories.learners.items():
            compare(CATEGORY_PREFIX + category, learner)
        unchecked.pop(SENDERS, None)
        due, kept = all_records(store.database), store.words.everything(SENDERS)
        if not (np.array_equal(due[0], kept[0]) and np.array_equal(due[1], kept[1])):
            raise StoreError(f"{store.location}: the senders' records differ from the lessons")
        # These are worked out from the users' lessons by the next review, and have none of their own.
        store.words.everything(AGREED)
        unchecked = {
            name: row
            for name, row in unchecked.items()
            if name != AGREED and not name.startswith(SHARE_PREFIX)
        }
        if unchecked:
            raise StoreError(f"{store.location}: {min(unchecked) or 'the site'} has counts but no lessons")
        return total


def copy_store(source: Store, target: Store, replace: bool = False) -> int:
    """Make `target` hold what `source` did at one moment, verified before it is committed."""
    with source.database.reading(), target.changing():
        if target.lessons.layers() and not replace:
            raise MailguardError(f"{target.location} already holds lessons; add --replace to discard them")
        # With its identity gone, `retrain` reads the sources afresh instead of trusting its bookmarks.
        target.database.query("DELETE FROM meta")
        copy_tables(source.database, target.database, TABLES)
        return verify(target)


def back_up(config: Config, path: Path) -> int:
    """Write a checked copy as one SQLite file, which appears whole or not at all."""
    if path.is_dir() or path.resolve() == (config.state_dir / FILE_NAME).resolve():
        raise MailguardError(f"{path}: expected the name of a new file for the backup")
    with open_store(config) as store, _scratch_file(path.parent) as draft:
        if not store.identity and has_words(config.state_dir):
            raise store_is_lost(store.location, config.state_dir)
        with open_file(draft, create=True) as copy:
            lessons = copy_store(store, copy)
            copy.database.query("PRAGMA journal_mode = DELETE")
        os.replace(draft, path)
    sync_dir(path.parent)
    return lessons


def restore(config: Config, path: Path, replace: bool) -> int:
    # Opening an older backup would migrate it, so a copy is opened.
    with _working_copy(path, make_private_dir(config.state_dir)) as draft, contextlib.ExitStack() as stack:
        try:
            backup = stack.enter_context(open_file(draft))
            verify(backup)
        except MailguardError as error:
            cause = "it holds no store" if isinstance(error, NoStoreError) else str(error)
            raise MailguardError(f"{path}: not a usable backup: {cause.removeprefix(f'{draft}: ')}") from None
        try:
            return _copy_into_live_store(backup, config, replace)
        except DamagedStoreError:
            set_aside(config.state_dir / FILE_NAME)
            return _copy_into_live_store(backup, config, replace)


def _copy_into_live_store(source: Store, config: Config, replace: bool) -> int:
    with open_store(config, create=True) as store:
        lessons = copy_store(source, store, replace)
        publish_committed(store, config.state_dir)
        return lessons


@contextlib.contextmanager
def _working_copy(path: Path, folder: Path) -> Iterator[Path]:
    name = draft_name("restore")
    try:
        with (
            open(path, "rb") as original,
            open(open_private(draft := folder / f"{name}.sqlite"), "wb") as copy,
        ):
            shutil.copyfileobj(original, copy)
        yield draft
    finally:
        remove_leftovers(folder, f"{name}*", -math.inf)


@contextlib.contextmanager
def _scratch_file(folder: Path) -> Iterator[Path]:
    if not folder.is_dir():
        raise MailguardError(f"{folder}: no such folder")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".mailguard-") as scratch:
        yield Path(scratch) / FILE_NAME
