"""The second opinion for a model in memory, over the same lessons that the snapshot would hold."""

from mailguard.scoring.opinion import Opinion
from mailguard.scoring.semantic.neighbours import Nearest, Points, is_doubtful, weight_of, with_meaning
from mailguard.store.recent_embeddings import SITE_LESSONS

_SPARE_ROWS = 256


class ScratchMeaning:
    def __init__(self, dimensions: int) -> None:
        self._classes = {True: _Class(dimensions), False: _Class(dimensions)}

    def teach(self, digest: bytes, is_spam: bool, vector: bytes) -> None:
        self._classes[not is_spam].remove(digest)
        self._classes[is_spam].add(digest, vector)

    def heard(self, opinion: Opinion, vector: bytes) -> Opinion:
        if not is_doubtful(opinion):
            return opinion
        spam, ham = (self._classes[is_spam].nearest(vector) for is_spam in (True, False))
        return with_meaning(opinion, weight_of(spam, ham))


class _Class:
    """Lessons are gathered into one array only now and then, as that takes longer than a search."""

    def __init__(self, dimensions: int) -> None:
        self._lessons: dict[bytes, bytes] = {}
        self._points = Points.of([], (), dimensions)
        self._rows = 0

    def add(self, digest: bytes, vector: bytes) -> None:
        self._lessons[digest] = vector
        if self._rows == len(self._points.lengths):
            self._gather()
        else:
            [row], [length], _ = Points.of([vector], (), len(vector))
            self._points.vectors[self._rows], self._points.lengths[self._rows] = row, length
            self._rows += 1

    def remove(self, digest: bytes) -> None:
        if self._lessons.pop(digest, None):
            self._gather()

    def nearest(self, vector: bytes) -> Nearest:
        newest = slice(max(self._rows - SITE_LESSONS, 0), self._rows)
        return Points(self._points.vectors[newest], self._points.lengths[newest], ()).nearest(vector)

    def _gather(self) -> None:
        dimensions, newest = self._points.vectors.shape[1], list(self._lessons.values())[-SITE_LESSONS:]
        room = [bytes(dimensions)] * _SPARE_ROWS
        self._points, self._rows = Points.of(newest + room, (), dimensions), len(newest)
