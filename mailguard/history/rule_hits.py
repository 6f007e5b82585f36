"""How often each of the administrator's rules has matched."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from mailguard.history.database import History
from mailguard.history.entry import unpack_checks
from mailguard.verdict import BY_RULE, MATCHED


class Hits(NamedTuple):
    """By the rule's name, over all that the history has."""

    matched: Counter[str]
    decided: Counter[str]
    """For at least one recipient."""
    latest: dict[str, datetime]


def rule_hits(history: History) -> Hits:
    hits = Hits(Counter(), Counter(), {})
    sql = "SELECT checks, count(*), max(seen_at) FROM verdicts WHERE checks LIKE ? GROUP BY checks ORDER BY 3"
    for packed, count, seen_at in history.database.query(sql, [f'%"check":"{MATCHED}"%']):
        for name in {one.outcome for one in unpack_checks(packed) if one.check == MATCHED}:
            hits.matched[name] += count
            hits.latest[name] = datetime.fromtimestamp(seen_at / 1000, UTC)
    decisions = (
        "SELECT id, rule FROM verdicts WHERE rule LIKE ? UNION SELECT id, rule FROM fates WHERE rule LIKE ?"
    )
    sql = f"SELECT rule, count(*) FROM ({decisions}) AS decisions GROUP BY rule"
    for rule, count in history.database.query(sql, [BY_RULE + "%"] * 2):
        hits.decided[rule.removeprefix(BY_RULE)] = count
    return hits
