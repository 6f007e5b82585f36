"""How the lessons that the daemon presumed are told from those that people taught."""

import numpy as np

from mailguard.message.features.headers import PRESUMED
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import SPAM

TRAP, CHECKS, CORRESPONDENT = TEACHERS = "trap", "checks", "correspondent"
PRESUMED_DAYS = 90

MARK = (PRESUMED, b"spam")
"""A passage that each presumed spam lesson has and no message can, so that the snapshot counts them."""
# Stored lessons hold this key. A tokenizer that gives the passage another must have both looked up.
MARK_KEY = 0x059730FC65FDA588


def presumed_spam(site: Layer) -> int:
    return int(site.lookup(np.array([MARK_KEY], np.uint64))[0, SPAM]) if site.spam else 0
