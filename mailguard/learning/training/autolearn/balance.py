"""How many presumed lessons of each class the site may have. No I/O."""

from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.verdict import Label

MAX_LESSONS = 1000
"""In each class."""
# Ham is scarcer than spam, and too much of it loses no mail.
_HAM_PER_SPAM, _HEAD_START = 2, 4


class Census(NamedTuple):
    taught: dict[Label, int]
    """People's lessons that count for everybody."""
    presumed: dict[Label, int]
    others: int
    """All the store's lessons but the presumed ones."""

    def total(self, label: Label) -> int:
        return self.taught[label] + self.presumed[label]


def allowance(census: Census, label: Label, config: Config) -> int:
    least = config.filter.min_lessons
    if not config.learning.self_start:
        return 0
    if label == "ham":
        balanced = _HAM_PER_SPAM * census.total("spam") + _HEAD_START * least - census.taught["ham"]
    elif census.taught["spam"] >= least:
        # From here on words may lose mail, so strangers must have no say in them.
        return 0
    else:
        # Nothing is judged until ham has caught up with this head start.
        balanced = max(census.total("ham"), least) - census.taught["spam"]
    # A full store expires its oldest lessons, which would be people's.
    spare = (config.store.max_lessons - census.others) // 2
    return max(min(balanced, spare, MAX_LESSONS), 0)


def room(census: Census, label: Label, config: Config) -> int:
    """How many may be added now. A class that is full still takes some, in place of its oldest."""
    staying = min(census.presumed[label], MAX_LESSONS - config.learning.daily_limit)
    return max(allowance(census, label, config) - staying, 0)
