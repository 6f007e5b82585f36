"""Checking and copying a whole store."""

import numpy as np

from mailguard.core.errors import MailguardError
from mailguard.learning.training.fitting import Recount
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Learner
from mailguard.store.db.copying import copy_tables, tables_of
from mailguard.store.db.database import StoreError
from mailguard.store.lessons import AGREED, CATEGORY_PREFIX, SHARE_PREFIX
from mailguard.store.schema import MIGRATIONS
from mailguard.store.senders import SENDERS, all_records
from mailguard.store.store import Store


def verify(store: Store) -> int:
    """Raise StoreError unless every layer's counts are the sum of its lessons. Returns how many there are."""
    with store.database.reading():
        store.database.check_integrity()
        store.embeddings.verify()
        unchecked, recount, total = store.words.layers(), Recount(), 0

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
                recount.count_categories(lessons)
                total += len(lessons)
            compare(name, learner)
        for category, learner in recount.categories.items():
            compare(CATEGORY_PREFIX + category, learner)
        unchecked.pop(SENDERS, None)
        due, kept = all_records(store.database), store.words.everything(SENDERS)
        if not (np.array_equal(due[0], kept[0]) and np.array_equal(due[1], kept[1])):
            raise StoreError(f"{store.location}: the senders' records differ from the lessons")
        # These are worked out from the users' lessons by the next review, and have none of their own.
        for name in unchecked:
            if name.startswith(AGREED):
                store.words.everything(name)
        unchecked = {
            name: row for name, row in unchecked.items() if not name.startswith((AGREED, SHARE_PREFIX))
        }
        if unchecked:
            raise StoreError(f"{store.location}: {min(unchecked) or 'the site'} has counts but no lessons")
        return total


def copy_store(source: Store, target: Store, replace: bool = False) -> int:
    """Make `target` hold what `source` did at one moment, verified before it is committed."""
    with source.database.reading(), target.changing():
        refuse_to_discard(target, replace)
        return replace_store(source, target)


def refuse_to_discard(store: Store, replace: bool) -> None:
    if not replace and store.lessons.layers():
        raise MailguardError(f"{store.location} already holds lessons; add --replace to discard them")


def replace_store(source: Store, target: Store) -> int:
    """Inside `target.changing()`. Returns how many lessons it now has."""
    copy_tables(source.database, target.database, tables_of(MIGRATIONS))
    # With its identity gone, `retrain` reads the sources afresh instead of trusting its bookmarks.
    target.drop_identity()
    return verify(target)
