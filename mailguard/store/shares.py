"""Which of the users' lessons have reached the site, and when that was last worked out."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from mailguard.core.verdict import Label
from mailguard.store.db.database import Database
from mailguard.store.lessons import USER_PREFIX

_STILL_TAUGHT = (
    "lessons.layer = shares.layer AND lessons.digest = shares.digest AND lessons.label = shares.label "
    "AND lessons.features = shares.features"
)


class Share(NamedTuple):
    layer: str
    digest: bytes
    label: Label
    features: int


class Candidate(NamedTuple):
    """A user's lesson, without its words."""

    id: int
    layer: str
    digest: bytes
    label: Label
    presumed: int
    taught_at: int
    features: int
    teacher: str

    @property
    def share(self) -> Share:
        return Share(self.layer, self.digest, self.label, self.features)


class LastReview(msgspec.Struct):
    at: int = 0
    spam: int = 0
    ham: int = 0
    """How many lessons the users had."""
    mark: str = ""
    """Stands for all that the outcome depended on."""
    tenants: dict[str, str] = {}
    """The same for the agreement within each tenant."""


class Shares:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> set[Share]:
        return {
            Share(*row) for row in self._database.query("SELECT layer, digest, label, features FROM shares")
        }

    def replace(self, shares: Iterable[Share]) -> None:
        self._database.query("DELETE FROM shares")
        rows = [(number, *share) for number, share in enumerate(sorted(shares), 1)]
        self._database.insert("shares", "id, layer, digest, label, features", rows)

    def lesson_ids(self, layer: str) -> list[int]:
        sql = f"SELECT lessons.id FROM shares JOIN lessons ON {_STILL_TAUGHT} WHERE shares.layer = ?"
        return [row[0] for row in self._database.query(sql, [layer])]

    def any_withdrawn(self) -> bool:
        """Whether a shared lesson was forgotten, corrected or refreshed, or taught to the site itself."""
        sql = (
            f"SELECT 1 FROM shares WHERE NOT EXISTS (SELECT 1 FROM lessons WHERE {_STILL_TAUGHT}) "
            "OR EXISTS (SELECT 1 FROM lessons WHERE lessons.layer = '' AND lessons.digest = shares.digest) "
            "LIMIT 1"
        )
        return bool(self._database.query(sql))

    def candidates(self) -> list[Candidate]:
        """The users' lessons, but for those on messages that the site has a lesson of its own on."""
        sql = (
            "SELECT id, layer, digest, label, presumed, taught_at, features, teacher FROM lessons AS own "
            "WHERE substr(layer, 1, ?) = ? AND NOT EXISTS "
            "(SELECT 1 FROM lessons WHERE lessons.layer = '' AND lessons.digest = own.digest)"
        )
        return [Candidate(*row) for row in self._database.query(sql, [len(USER_PREFIX), USER_PREFIX])]

    def rulings(self, layer: str, most: int) -> list[int]:
        """The ids of the layer's latest lessons that somebody judged, the newest last."""
        sql = (
            "SELECT id FROM lessons WHERE layer = ? AND presumed = 0 ORDER BY taught_at DESC, id DESC LIMIT ?"
        )
        return [row[0] for row in reversed(self._database.query(sql, [layer, most]))]

    def last_review(self) -> LastReview:
        rows = self._database.query("SELECT value FROM meta WHERE name = 'review'")
        return msgspec.json.decode(rows[0][0], type=LastReview) if rows else LastReview()

    def save_review(self, review: LastReview) -> None:
        sql = "INSERT INTO meta VALUES ('review', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        self._database.query(sql, [msgspec.json.encode(review).decode()])
