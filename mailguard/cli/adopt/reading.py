"""Surveys an account by its listings, then reads its candidates and labels them as following would."""

import hashlib
import heapq
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.faults import skipping_on_fault
from mailguard.core.verdict import Label
from mailguard.learning.following.account import copy_of
from mailguard.learning.following.inference import InferredLesson, infer_lessons
from mailguard.learning.following.state import FolderState
from mailguard.learning.mailboxes.account import Account, Flags, Role, message_name
from mailguard.learning.training.intake import Material
from mailguard.message.parsed import ParsedMessage
from mailguard.message.user_reports import reported_messages

_NOT_WORDING = b"0123456789 \t\r\n"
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


class Specimen(NamedTuple):
    """A message with the label that its place in an account gives it."""

    material: Material
    label: Label
    presumed: bool
    received: float
    account: str
    folder: str
    likenesses: frozenset[bytes]
    """Two messages that share one of these are copies: it is a Message-ID, or a hash of the wording."""


def read_account(
    config: Config, name: str, account: Account, survey: Survey, quotas: dict[Label, int]
) -> list[Specimen]:
    """Some candidates will teach nothing, so twice the quota are read."""
    by_folder: defaultdict[str, dict[str, Candidate]] = defaultdict(dict)
    for label, quota in quotas.items():
        for candidate in survey.likely[label][: 2 * quota] + survey.fresh[label][:quota]:
            by_folder[candidate.folder][candidate.id] = candidate
    states, read = {}, {}
    for folder, candidates in by_folder.items():
        states[folder] = FolderState(survey.folders[folder].role)
        for id, fetched in account.read(folder, list(candidates)):
            if not fetched.raw:
                continue
            with skipping_on_fault(where := message_name(name, folder, id)):
                (original,) = reported_messages(fetched.raw, None) or [fetched.raw]
                message = ParsedMessage(original, config.filter.subject_tag)
                material = Material.of_stored(message, config, where, with_signals=True)
                read[folder, id] = material, _likenesses(message)
                states[folder].copies[id] = copy_of(fetched, material.digest, candidates[id].flags)
    specimens = []
    for lesson in infer_lessons(None, states, time.time(), config.following.wait_days * 86400).lessons:
        folder, id, _, copy = lesson.location
        material, likenesses = read[folder, id]
        presumed = lesson.presumed or _may_be_filed(lesson)
        specimens.append(Specimen(material, lesson.label, presumed, copy.received, name, folder, likenesses))
    return specimens


def _may_be_filed(lesson: InferredLesson) -> bool:
    """Spam with no verdict that we can read, and no sign of a move, may be the old filter's doing."""
    _, _, role, copy = lesson.location
    return role == "junk" and not copy.verdict and not copy.moved


def _likenesses(message: ParsedMessage) -> frozenset[bytes]:
    wording = b"".join(message.texts).lower().translate(None, _NOT_WORDING)
    found = message.named.get(b"message-id", b"").strip(), wording and hashlib.sha256(wording).digest()
    return frozenset(filter(None, found))
