"""The history in numbers, for plots."""

import bisect
import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import msgspec

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.verdict import GREYLIST
from mailguard.records.history.database import History, milliseconds
from mailguard.records.history.entry import TURNED_AWAY
from mailguard.records.history.lessons import judged_since
from mailguard.records.history.query import EVERY_ENTRY, Condition
from mailguard.store.db.database import StoreError, placeholders
from mailguard.store.inspection import layers_of_tenant
from mailguard.store.lessons import SENT
from mailguard.store.store import open_store

SCORE_BINS = 20
VERDICTS = ("ham", "spam", "unsure", "untrained", "none")
_HAD_TEXT = f"rule != '{TURNED_AWAY}'"
_MOST_NAMED = 5000
_NONE: Condition = "1 = 0", ()


@dataclass(frozen=True)
class Trends:
    days: list[date]
    volume: dict[str, list[int]]
    """By verdict, for each of `days`, without retries. Likewise `corrections`, by their label."""
    scores: dict[str, list[int]]
    corrections: dict[str, list[int]]
    lessons: dict[str, list[int]]
    """By label: how many of the present lessons had been taught by the end of each day."""
    earlier: dict[str, int]
    """By verdict, over as many days before these."""
    deferred: int
    """Messages whose last try was deferred, other than by the greylist."""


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
    earlier_start = datetime.combine(days[0] - timedelta(count), time()).timestamp()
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
    earlier = dict.fromkeys(VERDICTS, 0)
    tallies, retried = _tallies(history, earlier_start)
    for moment, verdict, score_bin, messages in tallies:
        if moment < starts[0]:
            earlier[verdict] += messages
            continue
        volume[verdict][day_of(moment)] += messages
        if verdict in scores:
            scores[verdict][min(int(score_bin), SCORE_BINS - 1)] += messages
    for label, taught_at in corrections_in(history, starts[0]):
        corrections[label][day_of(taught_at)] += 1
    lessons = {
        label: [sum(added[label, day] for day in range(last + 1)) for last in range(count)]
        for label in VERDICTS[:2]
    }
    deferred = still_deferred(history, retried, starts[0], math.inf)
    return Trends(days, volume, scores, corrections, lessons, earlier, len(deferred))


def _tallies(history: History, since: float) -> tuple[list[tuple[float, str, float, int]], list[LastAttempt]]:
    """Incoming messages by time, verdict and bin of scores; and the mail of senders who may have retried.

    Only theirs is followed from try to try. The database counts the rest, which is far quicker.
    """
    sql = (
        "SELECT sender FROM verdicts WHERE status = 'deferred' UNION "
        "SELECT sender FROM verdicts WHERE id IN (SELECT id FROM fates WHERE status = 'deferred')"
    )
    is_theirs, senders = _among("sender", [sender for (sender,) in history.whole.query(sql)])
    retried = [] if (is_theirs, senders) == _NONE else last_attempts(history, since, (is_theirs, senders))
    # Of a cast to an integer, one database rounds and the other truncates.
    sql = (
        f"SELECT (seen_at - ?) / 3600000, verdict, round(score * {SCORE_BINS} - 0.499999), count(*) "
        f"FROM verdicts WHERE seen_at >= ? AND login = '' AND {_HAD_TEXT} AND NOT {is_theirs} "
        "GROUP BY 1, 2, 3"
    )
    by_hour = history.database.query(sql, [milliseconds(since), milliseconds(since), *senders])
    tallies = [(since + 3600 * hour, *tally) for hour, *tally in by_hour]
    tallies += [(last.time, last.verdict, last.score * SCORE_BINS, 1) for last in retried if not last.login]
    return tallies, retried


def still_deferred(history: History, attempts: list[LastAttempt], since: float, until: float) -> list[str]:
    """The ids of the last tries that were deferred, other than by the greylist, with or without a text."""
    was_turned_away = f"rule = '{TURNED_AWAY}' AND status = 'deferred'"
    waiting: dict[str, dict[str, tuple[int, str]]] = {}
    sql = f"SELECT min(seen_at) FROM verdicts WHERE {was_turned_away} AND seen_at >= ?"
    if first := history.whole.query(sql, [milliseconds(since)])[0][0]:
        theirs = f"sender IN (SELECT sender FROM verdicts WHERE {was_turned_away})", ()
        columns = f"sender, recipients, {was_turned_away}"
        for seen_at, mail_id, sender, joined, is_waiting in history.scan(columns, first / 1000 - 1, theirs):
            # A sender who was stopped before naming anybody is known again by any later mail.
            by_recipient = waiting.setdefault(sender, {})
            by_recipient.pop("", None)
            for recipient in joined.split("\n"):
                by_recipient.pop(recipient, None)
                if is_waiting:
                    by_recipient[recipient] = seen_at, mail_id
    tries = {(at / 1000, mail_id) for some in waiting.values() for at, mail_id in some.values()}
    tries |= {
        (last.time, last.id) for last in attempts if last.status == "deferred" and last.rule != GREYLIST
    }
    return [mail_id for moment, mail_id in tries if since <= moment < until]


def last_attempts(history: History, since: float, only: Condition = EVERY_ENTRY) -> list[LastAttempt]:
    """A message that was deferred and came again counts once. Outgoing mail is that with a login."""
    deferred: dict[str, set[str]] = {}
    for mail_id, recipient in history.database.query(
        "SELECT id, recipient FROM fates WHERE status = 'deferred'"
    ):
        deferred.setdefault(mail_id, set()).add(recipient)
    attempts: dict[str, LastAttempt] = {}
    awaited: dict[object, dict[str, str]] = {}
    columns = f"{', '.join(LastAttempt.__struct_fields__[2:])}, digest, subject"
    for row in history.scan(columns, since, (f"{_HAD_TEXT} AND {only[0]}", only[1])):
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


def differing_verdicts(history: History, only: Condition = EVERY_ENTRY) -> dict[str, dict[str, str]]:
    """By id and person, the verdicts that are not the entry's own."""
    differing: dict[str, dict[str, str]] = {}
    sql = (
        "SELECT id, recipient, fates.verdict FROM verdicts JOIN fates USING (id) "
        f"WHERE recipients LIKE ? AND {only[0]} AND fates.verdict != verdicts.verdict"
    )
    for mail_id, recipient, verdict in history.database.query(sql, ["%\n%", *only[1]]):
        differing.setdefault(mail_id, {})[history.config.people.person(recipient)] = verdict
    return differing


def corrections_in(history: History, since: float) -> Iterator[tuple[str, float]]:
    """The label and time of each lesson against a verdict that any incoming copy got, once for a message.

    Judging what the filter was unsure of corrects nothing.
    """
    where, digests = _among("digest", judged_since(history.config, since))
    sql = f"SELECT seen_at, id, verdict, digest FROM verdicts WHERE login = '' AND {where}"
    if not (rows := history.database.query(sql, digests)):
        return
    differing = differing_verdicts(history, _among("verdicts.id", [row[1] for row in rows]))
    lessons, counted = history.lessons({row[-1] for row in rows}), set()
    for seen_at, mail_id, verdict, digest in rows:
        for lesson in lessons.get(digest, ()):
            own, taught_at = differing.get(mail_id, {}), lesson.time.timestamp()
            is_personal = lesson.user and not lesson.user.startswith(TENANT_PREFIX)
            verdicts = {own.get(lesson.user, verdict)} if is_personal else {verdict, *own.values()}
            is_against = not lesson.presumed and ({"spam", "ham"} - {lesson.label}) & verdicts
            if is_against and taught_at >= seen_at // 1000 and (digest, lesson.label) not in counted:
                counted.add((digest, lesson.label))
                if taught_at >= since:
                    yield lesson.label, taught_at


def _among(column: str, values: Sequence[object]) -> Condition:
    """True of every entry if the values are too many to name."""
    if len(values) > _MOST_NAMED:
        return EVERY_ENTRY
    return (f"{column} IN ({placeholders(values)})", values) if values else _NONE
