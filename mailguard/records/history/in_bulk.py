"""One fact about each of many entries, which would take too long to read whole."""

from collections.abc import Iterator, Sequence

from mailguard.core.verdict import CheckResult
from mailguard.records.history.database import History
from mailguard.records.history.results import results_in
from mailguard.store.db.database import Row, placeholders
from mailguard.store.lessons import chunks


def fates_of(history: History, ids: Sequence[str]) -> list[tuple[str, str, str]]:
    """The id, rule and status for each recipient."""
    return list(_rows(history, "SELECT id, rule, status FROM fates", ids))


def digests_of(history: History, ids: Sequence[str]) -> dict[str, bytes]:
    """Of those that can be taught."""
    return {id: digest for id, digest in _rows(history, "SELECT id, digest FROM verdicts", ids) if digest}


def headlines_of(history: History, ids: Sequence[str]) -> list[tuple[str, str]]:
    """The author and the subject."""
    return list(_rows(history, "SELECT author, subject FROM verdicts", ids))


def results_of(history: History, ids: Sequence[str]) -> Iterator[tuple[str, list[CheckResult]]]:
    for id, grounds in _rows(history, "SELECT id, grounds FROM verdicts", ids):
        yield id, results_in(grounds)


def _rows(history: History, select: str, ids: Sequence[str]) -> Iterator[Row]:
    for some in chunks(ids, 900):
        yield from history.database.query(f"{select} WHERE id IN ({placeholders(some)})", some)
