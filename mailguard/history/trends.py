"""The history in numbers, for plots."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from mailguard.config import Config
from mailguard.db.database import StoreError
from mailguard.history.database import History
from mailguard.history.lessons import lessons_of
from mailguard.store.lessons import SENT
from mailguard.store.store import open_store

SCORE_BINS = 20
VERDICTS = ("ham", "spam", "unsure", "untrained", "none")


@dataclass(frozen=True)
class Trends:
    days: list[date]
    volume: dict[str, list[int]]
    """By verdict, for each of `days`, without retries. Likewise `corrections`, by their label."""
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

    added = Counter[tuple[str, int]]()
    with contextlib.suppress(StoreError), open_store(config) as store:
        for label, taught_at in store.database.query(
            "SELECT label, taught_at FROM lessons WHERE layer != ?", [SENT]
        ):
            added[label, day_of(taught_at)] += 1
    volume, corrections = ({name: [0] * count for name in names} for names in (VERDICTS, VERDICTS[:2]))
    scores = {name: [0] * SCORE_BINS for name in VERDICTS[:-1]}
    for seen_at, verdict, score in last_tries(history, starts[0]):
        volume[verdict][day_of(seen_at)] += 1
        if verdict in scores:
            scores[verdict][min(int(score * SCORE_BINS), SCORE_BINS - 1)] += 1
    for label, taught_at in corrections_in(history):
        if taught_at >= starts[0]:
            corrections[label][day_of(taught_at)] += 1
    lessons = {
        label: [sum(added[label, day] for day in range(last + 1)) for last in range(count)]
        for label in VERDICTS[:2]
    }
    return Trends(days, volume, scores, corrections, lessons)


def last_tries(history: History, since: float) -> list[tuple[float, str, float]]:
    """The time, verdict and score of each incoming message. One that came again counts once."""
    deferred: dict[str, set[str]] = {}
    for mail_id, recipient in history.database.query(
        "SELECT id, recipient FROM fates WHERE status = 'deferred'"
    ):
        deferred.setdefault(mail_id, set()).add(recipient)
    tries: dict[str, tuple[float, str, float]] = {}
    awaited: dict[tuple[object, str], str] = {}
    columns = "verdict, score, digest, sender, subject, recipients, status, login"
    for seen_at, mail_id, verdict, score, digest, sender, subject, joined, status, login in history.scan(
        columns, since
    ):
        if login:
            continue
        # A try that was not scored has no digest.
        names, recipients = (digest or (sender, subject), (sender, subject)), joined.split("\n")
        earlier = [awaited.pop((names[0], to), "") or awaited.pop((names[1], to), "") for to in recipients]
        first = earlier[0] if all(earlier) else mail_id
        tries[first] = seen_at / 1000, verdict, score
        for recipient in deferred.get(mail_id, recipients if status == "deferred" else ()):
            awaited[names[0], recipient] = first
    return list(tries.values())


def corrections_in(history: History) -> Iterator[tuple[str, float]]:
    """The label and time of each lesson against a verdict that any copy had got, once for a message."""
    differing: dict[str, dict[str, str]] = {}
    sql = (
        "SELECT id, recipient, fates.verdict FROM fates JOIN verdicts USING (id) "
        "WHERE fates.verdict != verdicts.verdict"
    )
    for mail_id, recipient, verdict in history.database.query(sql):
        differing.setdefault(mail_id, {})[history.config.people.person(recipient)] = verdict
    rows = list(history.scan("verdict, digest"))
    lessons, counted = lessons_of(history.config, [row[-1] for row in rows]), set()
    for seen_at, mail_id, verdict, digest in rows:
        for lesson in lessons.get(digest, ()):
            own, taught_at = differing.get(mail_id, {}), lesson.time.timestamp()
            verdicts = {own.get(lesson.user, verdict)} if lesson.user else {verdict, *own.values()}
            is_against = not lesson.presumed and verdicts - {lesson.label, "untrained", "none"}
            if is_against and taught_at >= seen_at // 1000 and (digest, lesson.label) not in counted:
                counted.add((digest, lesson.label))
                yield lesson.label, taught_at
