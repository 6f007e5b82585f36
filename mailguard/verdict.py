"""What every front end hands to the engine, and what it gets back."""

import os
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Label = Literal["spam", "ham"]
Verdict = Literal["ham", "unsure", "spam", "untrained"]
Action = Literal["deliver", "quarantine", "reject"]
Status = Literal["delivered", "partial", "passed", "quarantined", "deferred", "rejected", "refused"]


def new_id() -> str:
    """Sorts by time, and is unique across hosts without their talking to each other."""
    return f"{int(time.time()):08x}{os.urandom(6).hex()}"


# Made for every message, and a frozen dataclass takes five times as long to make.
@dataclass(slots=True)
class Mail:
    """A message's bytes with as much of its envelope as the front end knows."""

    raw: bytes
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client: str = ""
    """The IP address of the host that the message came from."""
    login: str = ""
    """Who the MTA authenticated, if anyone."""
    id: str = field(default_factory=new_id)
    from_stranger: bool = False
    """No server of ours had it before us, so its Authentication-Results are the sender's own words."""


class Judgement(NamedTuple):
    verdict: Verdict
    score: float
    action: Action = "deliver"
    rule: str = "score"
    """The stable code of what decided: `score`, `untrained`, `gtube`, `scoring-error`, ..."""
    points: float = 0.0
    """The score on SpamAssassin's scale, where spam has 5 or more and nothing else does."""
    category: str = ""


@dataclass(slots=True)
class Decision:
    """The outcome for one message."""

    id: str
    overall: Judgement
    """For a protocol that gives one answer for all recipients: the mildest of theirs."""
    by_recipient: dict[str, Judgement] = field(default_factory=dict)

    def for_recipient(self, recipient: str) -> Judgement:
        return self.by_recipient.get(recipient, self.overall)
