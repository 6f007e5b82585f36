"""How the lessons that the daemon presumed are told from those that people taught."""

from mailguard.message.features.headers import PRESUMED

TRAP, CHECKS, CORRESPONDENT = TEACHERS = "trap", "checks", "correspondent"
PRESUMED_DAYS = 90

MARK = (PRESUMED, b"spam")
"""A passage that each presumed spam lesson has and no message can, for `Layer.presumed_spam`."""
