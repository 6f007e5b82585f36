"""How mailguard's verdicts compare with those of the filter that it was observed beside."""

import msgspec

from mailguard.records.history.database import COMPARED, History
from mailguard.records.history.lessons import judged_as


class Comparison(msgspec.Struct):
    """Of the observed mail that mailguard could judge. Whatever a filter did not call spam, it passed."""

    compared: int = 0
    unmarked: int = 0
    """The other filter left no verdict on these, and so is taken to have passed them."""
    disagreements: int = 0
    waiting: int = 0
    """Disagreements that nobody has judged. The counts below are the mistakes among the rest."""
    our_false_alarms: int = 0
    our_misses: int = 0
    other_false_alarms: int = 0
    other_misses: int = 0

    @property
    def we_were_right(self) -> int:
        return self.other_false_alarms + self.other_misses

    @property
    def other_was_right(self) -> int:
        return self.our_false_alarms + self.our_misses


def compare(history: History) -> Comparison:
    """Copies and retries of a message count once."""
    sql = f"SELECT digest, id, verdict, other_verdict FROM verdicts WHERE {COMPARED} ORDER BY seen_at, id"
    rows = [
        (digest or mail_id, ours, theirs) for digest, mail_id, ours, theirs in history.database.query(sql)
    ]
    others = {digest: theirs for digest, _, theirs in rows}
    disputed = {digest: ours for digest, ours, theirs in rows if (ours == "spam") != (theirs == "spam")}
    totals = Comparison(len(others), list(others.values()).count("none"), len(disputed))
    lessons = history.lessons(disputed)
    for digest, ours in disputed.items():
        match ours == "spam", judged_as(lessons.get(digest, ())):
            case True, "ham":
                totals.our_false_alarms += 1
            case False, "spam":
                totals.our_misses += 1
            case False, "ham":
                totals.other_false_alarms += 1
            case True, "spam":
                totals.other_misses += 1
            case _:
                totals.waiting += 1
    return totals
