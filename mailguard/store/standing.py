"""What a sender's lessons add up to. No I/O.

The results are stored, so a change to these rules needs a migration that works them out again.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

BULK_LESSONS = 10
"""So many, taught at once, are a mailbox: nobody need have looked at each."""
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


class Record(NamedTuple):
    standing: int = Standing.UNKNOWN
    pardons: int = 0
    """The bits of the rules that a correction has set aside."""
    moment: int = 0
    """Of the latest judgement, in microseconds."""


def address_record(mentions: Sequence[Mention]) -> Record:
    """The latest judgement stands. Presumed lessons can only keep a sender from being condemned in bulk."""
    ham, spam = ([one for one in mentions if one.label == it and not one.presumed] for it in ("ham", "spam"))
    last_ham, last_spam = (max((one.moment for one in some), default=-1) for some in (ham, spam))
    if last_ham > last_spam:
        pardons = 0
        for one in ham:
            pardons |= one.accused if one.moment > last_spam else 0
        return Record(Standing.HAM, pardons, last_ham)
    is_corrected = any(one.moment > last_ham and not one.in_bulk for one in spam)
    is_only_spam = len(spam) >= _BULK_SPAM_TO_CONDEMN and all(one.label == "spam" for one in mentions)
    if is_corrected or is_only_spam:
        return Record(Standing.SPAM, 0, last_spam)
    return Record(Standing.MIXED, 0, last_spam) if ham else Record()


def domain_record(mentions: Sequence[Mention]) -> Record:
    """One organisation shows as a few addresses that write again and again, and are all judged alike.

    A host that is open to the public shows as many addresses, or as mail of both kinds.
    """
    if len({one.label for one in mentions}) > 1:
        return Record(Standing.MIXED)
    judged = [one for one in mentions if not one.presumed]
    addresses = len({one.address for one in judged})
    if addresses > _DOMAIN_ADDRESSES[-1]:
        return Record(Standing.MIXED)
    if addresses not in _DOMAIN_ADDRESSES or len(judged) < max(_DOMAIN_LESSONS, 2 * addresses):
        return Record()
    return Record(Standing.HAM if judged[0].label == "ham" else Standing.SPAM)
