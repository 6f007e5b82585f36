"""What a sender's lessons add up to. No I/O.

The results are stored, so a change to these rules needs a migration that works them out again.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

BULK_LESSONS = 10
"""This many lessons taught at once are a whole mailbox, of which nobody need have read each."""
_BULK_SPAM_TO_CONDEMN = 3
_DOMAIN_LESSONS, _DOMAIN_ADDRESSES = 5, range(2, 21)


class Standing(IntEnum):
    UNKNOWN = 0
    HAM = 1
    SPAM = 2
    MIXED = 3
    """There are lessons both ways, and they settle nothing."""


class Mention(NamedTuple):
    """One lesson about a sender."""

    label: str
    presumed: bool
    in_bulk: bool
    moment: int
    address: int
    accused: int


class SenderRecord(NamedTuple):
    standing: int = Standing.UNKNOWN
    exemptions: int = 0
    """The bits of the rules that a correction has set aside."""
    moment: int = 0
    """The time of the latest judgement, in microseconds."""


def address_record(mentions: Sequence[Mention]) -> SenderRecord:
    """The latest judgement stands. Presumed lessons can only keep a sender from being condemned in bulk."""
    ham, spam = (
        [mention for mention in mentions if mention.label == label and not mention.presumed]
        for label in ("ham", "spam")
    )
    last_ham, last_spam = (max((mention.moment for mention in some), default=-1) for some in (ham, spam))
    if last_ham > last_spam:
        exemptions = 0
        for mention in ham:
            exemptions |= mention.accused if mention.moment > last_spam else 0
        return SenderRecord(Standing.HAM, exemptions, last_ham)
    is_corrected = any(mention.moment > last_ham and not mention.in_bulk for mention in spam)
    is_only_spam = len(spam) >= _BULK_SPAM_TO_CONDEMN and all(mention.label == "spam" for mention in mentions)
    if is_corrected or is_only_spam:
        return SenderRecord(Standing.SPAM, 0, last_spam)
    return SenderRecord(Standing.MIXED, 0, last_spam) if ham else SenderRecord()


def domain_record(mentions: Sequence[Mention]) -> SenderRecord:
    """One organisation shows as a few addresses that write again and again, and are all judged alike.

    A host that is open to the public shows as many addresses, or as mail of both kinds.
    """
    if len({mention.label for mention in mentions}) > 1:
        return SenderRecord(Standing.MIXED)
    judged = [mention for mention in mentions if not mention.presumed]
    addresses = len({mention.address for mention in judged})
    if addresses > _DOMAIN_ADDRESSES[-1]:
        return SenderRecord(Standing.MIXED)
    if addresses not in _DOMAIN_ADDRESSES or len(judged) < max(_DOMAIN_LESSONS, 2 * addresses):
        return SenderRecord()
    return SenderRecord(Standing.HAM if judged[0].label == "ham" else Standing.SPAM)
