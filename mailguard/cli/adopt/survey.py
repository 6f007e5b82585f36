"""What an account holds that is worth reading. It goes by listings, and reads no message."""

import heapq
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from mailguard.core.verdict import Label
from mailguard.learning.mailboxes.account import Account, Flags, Role

_LOOKED_AT = 10_000
"""Of each folder, so many of the latest messages."""


class Candidate(NamedTuple):
    time: float
    folder: str
    id: str
    flags: Flags


class FolderSurvey(NamedTuple):
    role: Role
    messages: int


@dataclass
class Survey:
    folders: dict[str, FolderSurvey] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    likely: dict[Label, list[Candidate]] = field(default_factory=lambda: {"spam": [], "ham": []})
    """By the label that each will probably teach, newest first."""
    fresh: dict[Label, list[Candidate]] = field(default_factory=lambda: {"spam": [], "ham": []})
    """Unread and new. These teach only if they turn out not to lie where they were filed."""

    def keep_since(self, since: float) -> None:
        for candidates in (*self.likely.values(), *self.fresh.values()):
            candidates[:] = [candidate for candidate in candidates if candidate.time >= since]


def survey_account(account: Account, most: int, wait_seconds: float) -> Survey:
    """With at most `most` candidates of each kind."""
    survey, now = Survey(), time.time()
    for name, role, _ in account.folders():
        listing = account.listing(name)
        survey.folders[name] = FolderSurvey(role, len(listing))
        ids = [id for id, flags in listing.items() if role != "unknown" or flags.valued or flags.marks]
        for id, arrived in account.latest(name, ids, _LOOKED_AT).items():
            flags = listing[id]
            label: Label = "spam" if role == "junk" or flags.marks == ("spam",) else "ham"
            is_likely = any(flags) or now >= arrived + wait_seconds
            (survey.likely if is_likely else survey.fresh)[label].append(Candidate(arrived, name, id, flags))
        for candidates in (*survey.likely.values(), *survey.fresh.values()):
            candidates[:] = heapq.nlargest(most, candidates)
    survey.passed_over = account.passed_over
    return survey
