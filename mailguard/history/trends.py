"""The history in numbers, for plots."""

import bisect
import contextlib
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from mailguard.config import Config
from mailguard.db.database import StoreError
from mailguard.history.database import History
from mailguard.store.lessons import SENT
from mailguard.store.store import open_store

SCORE_BINS = 20
VERDICTS = ("ham", "spam", "unsure", "untrained")


@dataclass(frozen=True)
class Trends:
    days: list[date]
    volume: dict[str, list[int]]
    """By verdict, for each of `days`. Likewise `corrections`, by the label that was taught."""
    scores: dict[str, list[int]]
    corrections: dict[str, list[int]]
    lessons: dict[str, list[int]]
    """By label: how many of the present lessons had been taught by the end of each day."""


def trends(config: Config, history: History, count: int) -> Trends:
    """Over the last `count` days. A correction is a later lesson, from anywhere, against the verdict."""
    days = [date.today() - timedelta(ago) for ago in reversed(range(count))]
    starts = [datetime.combine(day, time()).timestamp() for day in days]

    def day_of(moment: float) -> int:
        return max(bisect.bisect_right(starts, moment) - 1, 0)

    judged, added = {}, Counter[tuple[str, int]]()
    with contextlib.suppress(StoreError), open_store(config) as store:
        sql = "SELECT digest, label, presumed, taught_at FROM lessons WHERE layer != ? ORDER BY taught_at"
        for digest, label, presumed, taught_at in store.database.query(sql, [SENT]):
            added[label, day_of(taught_at)] += 1
            if not presumed and taught_at >= starts[0]:
                judged[digest] = label, taught_at
    volume, corrections = ({name: [0] * count for name in names} for names in (VERDICTS, VERDICTS[:2]))
    scores = {name: [0] * SCORE_BINS for name in VERDICTS}
    for seen_at, _, verdict, score, digest in history.scan("verdict, score, digest", starts[0]):
        if verdict in volume:
            volume[verdict][day_of(seen_at / 1000)] += 1
            scores[verdict][min(int(score * SCORE_BINS), SCORE_BINS - 1)] += 1
            label, taught_at = judged.pop(digest, (verdict, 0))
            if label != verdict != "untrained" and taught_at >= seen_at // 1000:
                corrections[label][day_of(taught_at)] += 1
    lessons = {
        label: [sum(added[label, day] for day in range(last + 1)) for last in range(count)]
        for label in VERDICTS[:2]
    }
    return Trends(days, volume, scores, corrections, lessons)
