"""The history over some days, counted as the console's overview counts it."""

import bisect
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

import msgspec

from mailguard.core.addresses import domain_of
from mailguard.core.verdict import FAULT
from mailguard.records.history.database import History
from mailguard.records.history.rule_hits import matches_since
from mailguard.records.history.trends import (
    VERDICTS,
    LastAttempt,
    commonest_deferral,
    corrections_in,
    differing_verdicts,
    last_attempts,
    still_deferred,
)

_TOP, _TOP_DOMAINS = 10, 50


class VerdictCounts(msgspec.Struct, frozen=True, gc=False):
    name: str
    messages: int
    spam: int
    unsure: int


class Ranking(msgspec.Struct, frozen=True):
    top: list[VerdictCounts] = []
    others: int = 0
    """How many names were left out."""


class Figures(msgspec.Struct, frozen=True):
    """All are of incoming mail, but for the last two."""

    messages: int = 0
    verdicts: dict[str, int] = {}
    statuses: dict[str, int] = {}
    days: list[VerdictCounts] = []
    catches: dict[str, int] = {}
    """The spam, by the rule that decided."""
    missed_spam: int = 0
    misjudged_ham: int = 0
    faults: int = 0
    deferred: int = 0
    """Messages whose last try was deferred, other than by the greylist."""
    deferred_with: str = ""
    """The commonest reply to them."""
    senders: Ranking = Ranking()
    spam_senders: Ranking = Ranking()
    rules: Ranking = Ranking()
    domains: Ranking = Ranking()
    outgoing: dict[str, int] = {}
    """By status."""
    logins: Ranking = Ranking()


def count_figures(history: History, starts: dict[str, float], until: float) -> Figures:
    """`starts` has the name of each day and the moment at which it began, in order."""
    since = min(starts.values())
    attempts = [attempt for attempt in last_attempts(history, since) if attempt.time < until]
    incoming, outgoing = (
        [attempt for attempt in attempts if not attempt.login],
        [attempt for attempt in attempts if attempt.login],
    )
    differing = differing_verdicts(history)
    corrected = Counter(label for label, at in corrections_in(history, since) if at < until)
    verdicts = Counter(attempt.verdict for attempt in incoming)
    senders = _count_verdicts((_sender(attempt), attempt.verdict) for attempt in incoming)
    deferred = still_deferred(history, attempts, since, until)
    person = cache(history.config.people.person)
    return Figures(
        messages=len(incoming),
        verdicts={verdict: verdicts[verdict] for verdict in VERDICTS},
        statuses=_counted(attempt.status for attempt in incoming),
        days=_by_day(incoming, starts),
        catches=_counted(attempt.rule for attempt in incoming if attempt.verdict == "spam"),
        missed_spam=corrected["spam"],
        misjudged_ham=corrected["ham"],
        faults=sum(attempt.rule == FAULT.rule for attempt in attempts),
        deferred=len(deferred),
        deferred_with=commonest_deferral(history, set(deferred), since),
        senders=_ranked(senders),
        spam_senders=_ranked([sender for sender in senders if sender.spam], by="spam"),
        rules=_ranked(_count_verdicts(_matches(history, incoming, since))),
        domains=_ranked(_count_verdicts(_domains(history, incoming, differing)), most=_TOP_DOMAINS),
        outgoing=_counted(attempt.status for attempt in outgoing),
        logins=_ranked(_count_verdicts((person(attempt.login), attempt.verdict) for attempt in outgoing)),
    )


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def _count_verdicts(verdicts: Iterable[tuple[str, str]]) -> list[VerdictCounts]:
    """From a name and a verdict for each message."""
    counts: dict[str, list[int]] = {}
    for name, verdict in verdicts:
        row = counts.get(name) or counts.setdefault(name, [0, 0, 0])
        row[0] += 1
        row[1] += verdict == "spam"
        row[2] += verdict == "unsure"
    return [VerdictCounts(name, *row) for name, row in counts.items()]


def _ranked(rows: list[VerdictCounts], by: str = "messages", most: int = _TOP) -> Ranking:
    top = heapq.nsmallest(most, rows, key=lambda row: (-getattr(row, by), row.name))
    return Ranking(top, len(rows) - len(top))


def _by_day(attempts: list[LastAttempt], starts: dict[str, float]) -> list[VerdictCounts]:
    names, moments = list(starts), list(starts.values())
    days = (
        (names[max(bisect.bisect_right(moments, attempt.time) - 1, 0)], attempt.verdict)
        for attempt in attempts
    )
    return sorted(_count_verdicts(days), key=lambda day: day.name)


def _sender(attempt: LastAttempt) -> str:
    """From's address comes first, as bulk mail has a new envelope sender each time."""
    _, bracket, rest = attempt.author.rpartition("<")
    address = rest.partition(">")[0] if bracket else rest.partition(" ")[0]
    return (address if "@" in address else attempt.sender).lower() or "<>"


def _domains(
    history: History, attempts: list[LastAttempt], differing: dict[str, dict[str, str]]
) -> Iterator[tuple[str, str]]:
    """A message counts once for each domain, with the mildest verdict that it got there."""
    domain, person = (
        cache(lambda address: domain_of(address) or "(none)"),
        cache(history.config.people.person),
    )
    for attempt in attempts:
        recipients = attempt.recipients.split("\n")
        if own := differing.get(attempt.id):
            verdicts = [(domain(to), own.get(person(to), attempt.verdict)) for to in recipients]
            verdicts.sort(key=lambda pair: (pair[1] != "spam", pair[1] != "unsure"))
            yield from dict(verdicts).items()
        else:
            for name in set(map(domain, recipients)):
                yield name, attempt.verdict


def _matches(history: History, attempts: list[LastAttempt], since: float) -> Iterator[tuple[str, str]]:
    matches = matches_since(history, since)
    return ((name, attempt.verdict) for attempt in attempts for name in matches.get(attempt.id, ()))
