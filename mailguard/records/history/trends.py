"""The history in numbers, for plots."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import msgspec

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.records.history.database import History, milliseconds
from mailguard.store.db.database import StoreError
from mailguard.store.inspection import layers_of_tenant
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


class LastAttempt(msgspec.Struct, gc=False):
    """A message, as it fared when it last came."""

    time: float
    id: str
    verdict: str
    score: float
    rule: str
    status: str
    sender: str
    author: str
    login: str
    recipients: str
    """The recipients of every attempt, a line each."""


def trends(config: Config, history: History, count: int) -> Trends:
    """Over the last `count` days. A correction is a later lesson, from anywhere, against the verdict."""
    days = [date.today() - timedelta(ago) for ago in reversed(range(count))]
    starts = [datetime.combine(day, time()).timestamp() for day in days]

    def day_of(moment: float) -> int:
        return max(bisect.bisect_right(starts, moment) - 1, 0)

    added = Counter[tuple[str, int]]()
    with contextlib.suppress(StoreError), open_store(config) as store:
        where, layers = "layer != ?", [SENT]
        if history.tenant:
            where, layers = "layer = ?", layers_of_tenant(config, history.tenant)
        select = f"SELECT label, taught_at FROM lessons WHERE {where}"
        for label, taught_at in (row for layer in layers for row in store.database.query(select, [layer])):
            added[label, day_of(taught_at)] += 1
    volume, corrections = ({name: [0] * count for name in names} for names in (VERDICTS, VERDICTS[:2]))
    scores = {name: [0] * SCORE_BINS for name in VERDICTS[:-1]}
    for entry in last_attempts(history, starts[0]):
        if entry.login:
            continue
        volume[entry.verdict][day_of(entry.time)] += 1
        if entry.verdict in scores:
            scores[entry.verdict][min(int(entry.score * SCORE_BINS), SCORE_BINS - 1)] += 1
    for label, taught_at in corrections_in(history, differing_verdicts(history)):
        if taught_at >= starts[0]:
            corrections[label][day_of(taught_at)] += 1
    lessons = {
        label: [sum(added[label, day] for day in range(last + 1)) for last in range(count)]
        for label in VERDICTS[:2]
    }
    return Trends(days, volume, scores, corrections, lessons)


def last_attempts(history: History, since: float) -> list[LastAttempt]:
    """A message that was deferred and came again counts once. Outgoing mail is that with a login."""
    deferred: dict[str, set[str]] = {}
    for mail_id, recipient in history.database.query(
        "SELECT id, recipient FROM fates WHERE status = 'deferred'"
    ):
        deferred.setdefault(mail_id, set()).add(recipient)
    attempts: dict[str, LastAttempt] = {}
    awaited: dict[object, dict[str, str]] = {}
    for row in history.scan(f"{', '.join(LastAttempt.__struct_fields__[2:])}, digest, subject", since):
        attempt = LastAttempt(row[0] / 1000, *row[1:-2])
        # A try that was not scored has no digest.
        heading = attempt.sender, row[-1]
        name, first = row[-2] or heading, attempt.id
        if name in awaited or heading in awaited:
            recipients, waits = (
                attempt.recipients.split("\n"),
                (awaited.get(name, {}), awaited.get(heading, {})),
            )
            if all(earlier := [waits[0].pop(to, "") or waits[1].pop(to, "") for to in recipients]):
                first = earlier[0]
                attempt.recipients = "\n".join({*attempts[first].recipients.split("\n"), *recipients})
        attempts[first] = attempt
        if attempt.id in deferred or attempt.status == "deferred":
            awaited.setdefault(name, {}).update(dict.fromkeys(deferred.get(attempt.id, [""]), first))
    return list(attempts.values())


def commonest_deferral(history: History, ids: set[str], since: float) -> str:
    """A reply of the commonest kind. Ours each name their message, so those go by the rule that deferred."""
    sql = "SELECT id, action, rule, reply FROM verdicts WHERE seen_at >= ? AND status = 'deferred'"
    by_kind: dict[tuple[str, str], list[str]] = {}
    for mail_id, action, rule, reply in history.database.query(sql, [milliseconds(since)]) if ids else ():
        if mail_id in ids:
            by_kind.setdefault((rule, "") if action == "defer" else ("", reply), []).append(reply)
    return max(by_kind.values(), key=len, default=[""])[0]


def differing_verdicts(history: History) -> dict[str, dict[str, str]]:
    """By id and person, the verdicts that are not the entry's own."""
    differing: dict[str, dict[str, str]] = {}
    sql = (
        "SELECT id, recipient, fates.verdict FROM fates JOIN verdicts USING (id) "
        "WHERE fates.verdict != verdicts.verdict"
    )
    for mail_id, recipient, verdict in history.database.query(sql):
        differing.setdefault(mail_id, {})[history.config.people.person(recipient)] = verdict
    return differing


def corrections_in(history: History, differing: dict[str, dict[str, str]]) -> Iterator[tuple[str, float]]:
    """The label and time of each lesson against a verdict that any incoming copy got, once for a message."""
    rows = history.database.query("SELECT seen_at, id, verdict, digest FROM verdicts WHERE login = ''")
    lessons, counted = history.lessons([row[-1] for row in rows]), set()
    for seen_at, mail_id, verdict, digest in rows:
        for lesson in lessons.get(digest, ()):
            own, taught_at = differing.get(mail_id, {}), lesson.time.timestamp()
            is_personal = lesson.user and not lesson.user.startswith(TENANT_PREFIX)
            verdicts = {own.get(lesson.user, verdict)} if is_personal else {verdict, *own.values()}
            is_against = not lesson.presumed and verdicts - {lesson.label, "untrained", "none"}
            if is_against and taught_at >= seen_at // 1000 and (digest, lesson.label) not in counted:
                counted.add((digest, lesson.label))
                yield lesson.label, taught_at
