"""How often each of the administrator's rules has matched."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from mailguard.core.verdict import MATCHED, administrators_rule
from mailguard.records.history.database import History, milliseconds
from mailguard.records.history.results import MAY_HAVE_MATCH


class Hits(NamedTuple):
    """By the rule's name, over all that the history has. A message counts once, however often it came."""

    matched: Counter[str]
    decided: Counter[str]
    """For at least one recipient."""
    latest: dict[str, datetime]


def rule_hits(history: History) -> Hits:
    matched: defaultdict[str, set[str]] = defaultdict(set)
    decided: defaultdict[str, set[str]] = defaultdict(set)
    latest = {}
    sql = (
        "SELECT id, digest, unscored_digest, grounds, seen_at, verdicts.rule, fates.rule "
        "FROM verdicts LEFT JOIN fates USING (id) WHERE grounds LIKE ? ORDER BY seen_at"
    )
    for mail_id, digest, unscored_digest, grounds, seen_at, *codes in history.database.query(
        sql, [MAY_HAVE_MATCH]
    ):
        message = digest.hex() or unscored_digest or mail_id
        for name in _rules_matched(history, grounds):
            matched[name].add(message)
            latest[name] = datetime.fromtimestamp(seen_at / 1000, UTC)
        for name in filter(None, map(administrators_rule, filter(None, codes))):
            decided[name].add(message)
    return Hits(_counted(matched), _counted(decided), latest)


def matches_since(history: History, since: float) -> dict[str, set[str]]:
    """The names of the rules that matched, by the entry's id."""
    sql = "SELECT id, grounds FROM verdicts WHERE seen_at >= ? AND grounds LIKE ?"
    rows = history.database.query(sql, [milliseconds(since), MAY_HAVE_MATCH])
    return {mail_id: _rules_matched(history, grounds) for mail_id, grounds in rows}


def _rules_matched(history: History, grounds: str) -> set[str]:
    return {result.outcome for result in history.results(grounds) if result.check == MATCHED}


def _counted(messages: dict[str, set[str]]) -> Counter[str]:
    return Counter({name: len(theirs) for name, theirs in messages.items()})
