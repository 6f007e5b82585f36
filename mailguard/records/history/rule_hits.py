"""How often each of the administrator's rules has matched."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from mailguard.core.verdict import BY_RULE, MATCHED
from mailguard.records.history.database import History
from mailguard.records.history.entry import unpack_checks

_ENTRIES = "verdicts LEFT JOIN verdict_grounds USING (id)"
_MESSAGE = "coalesce(message, digest), id"


class Hits(NamedTuple):
    """By the rule's name, over all that the history has. A message counts once, however often it came."""

    matched: Counter[str]
    decided: Counter[str]
    """For at least one recipient."""
    latest: dict[str, datetime]


def rule_hits(history: History) -> Hits:
    matched: defaultdict[str, set[bytes | str]] = defaultdict(set)
    decided: defaultdict[str, set[bytes | str]] = defaultdict(set)
    latest, rules_in = {}, lru_cache(1024)(_rules_in)
    sql = f"SELECT {_MESSAGE}, checks, seen_at FROM {_ENTRIES} WHERE checks LIKE ? ORDER BY seen_at"
    for digest, mail_id, packed, seen_at in history.database.query(sql, [f'%"check":"{MATCHED}"%']):
        for name in rules_in(packed):
            matched[name].add(digest or mail_id)
            latest[name] = datetime.fromtimestamp(seen_at / 1000, UTC)
    decisions = (
        "SELECT id, rule FROM verdicts WHERE rule LIKE ? UNION SELECT id, rule FROM fates WHERE rule LIKE ?"
    )
    sql = f"SELECT {_MESSAGE}, decisions.rule FROM {_ENTRIES} JOIN ({decisions}) AS decisions USING (id)"
    for digest, mail_id, rule in history.database.query(sql, [BY_RULE + "%"] * 2):
        decided[rule.removeprefix(BY_RULE)].add(digest or mail_id)
    return Hits(_counted(matched), _counted(decided), latest)


def _rules_in(packed: str) -> set[str]:
    return {found.outcome for found in unpack_checks(packed) if found.check == MATCHED}


def _counted(messages: dict[str, set[bytes | str]]) -> Counter[str]:
    return Counter({name: len(theirs) for name, theirs in messages.items()})
