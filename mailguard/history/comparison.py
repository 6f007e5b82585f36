"""How mailguard's verdicts compare with those of the filter that it was observed beside."""

import msgspec

from mailguard.history.database import COMPARED, History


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
    totals, columns = Comparison(), "verdict, other_verdict, taught"
    sql = f"SELECT {columns}, count(*) FROM verdicts WHERE {COMPARED} GROUP BY {columns}"
    for ours, theirs, taught, count in history.database.query(sql):
        totals.compared += count
        totals.unmarked += count * (theirs == "none")
        if (ours == "spam") == (theirs == "spam"):
            continue
        totals.disagreements += count
        match ours == "spam", taught:
            case True, "ham":
                totals.our_false_alarms += count
            case False, "spam":
                totals.our_misses += count
            case False, "ham":
                totals.other_false_alarms += count
            case True, "spam":
                totals.other_misses += count
            case _:
                totals.waiting += count
    return totals
