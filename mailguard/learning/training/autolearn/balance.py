"""How many presumed lessons of each class the site may have. No I/O."""

from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.verdict import Label

MAX_LESSONS = 1000
"""In each class."""
# Ham is scarcer than spam, and too much of it loses no mail.
_HAM_PER_SPAM, _HEAD_START = 2, 4


class LessonCounts(NamedTuple):
    taught: dict[Label, int]
    """People's lessons that count for everybody."""
    presumed: dict[Label, int]
    others: int
    """All the store's lessons but the presumed ones."""

    def total(self, label: Label) -> int:
        return self.taught[label] + self.presumed[label]


def allowance(counts: LessonCounts, label: Label, config: Config) -> int:
    least = config.filter.min_lessons
    if not config.learning.self_start:
        return 0
    if label == "ham":
        balanced = _HAM_PER_SPAM * counts.total("spam") + _HEAD_START * least - counts.taught["ham"]
    elif counts.taught["spam"] >= least:
        # From here on words may lose mail, so strangers must have no say in them.
        return 0
    else:
        # Nothing is judged until ham has caught up with this head start.
        balanced = max(counts.total("ham"), least) - counts.taught["spam"]
    # A full store expires its oldest lessons, which would be people's.
    free = (config.store.max_lessons - counts.others) // 2
    return max(min(balanced, free, MAX_LESSONS), 0)


def room(counts: LessonCounts, label: Label, config: Config) -> int:
    """How many may be added now. A class that is full still takes some, in place of its oldest."""
    staying = min(counts.presumed[label], MAX_LESSONS - config.learning.daily_limit)
    return max(allowance(counts, label, config) - staying, 0)
