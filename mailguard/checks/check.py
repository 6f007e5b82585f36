"""What a check is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING

from mailguard.config import Config
from mailguard.envelope import Envelope
from mailguard.message.authresults import UNEDITED, ResultsEdit
from mailguard.message.parsed import ParsedMessage
from mailguard.store.snapshot import Snapshot
from mailguard.verdict import CheckResult

if TYPE_CHECKING:
    from asyncio import Task

Results = Sequence[CheckResult]


class Stage(IntEnum):
    """The point in an SMTP dialogue from which all that a check needs is known."""

    CONNECT = 1
    SENDER = 2
    RECIPIENT = 3
    MESSAGE = 4


@dataclass(slots=True)
class Mail:
    """One message on its way through the pipeline."""

    envelope: Envelope
    raw: bytes = b""
    parsed: ParsedMessage | None = None
    results: dict[str, Results] = field(default_factory=dict)
    """By the name of the check, for those that have finished and had something to say."""
    started: dict[str, "Task[Results]"] = field(default_factory=dict)
    """The network checks by name. One may wait for another, through `asyncio.shield`."""
    results_edit: ResultsEdit = UNEDITED

    @property
    def message(self) -> ParsedMessage:
        """There is none before the message stage."""
        assert self.parsed
        return self.parsed

    def all_results(self) -> list[CheckResult]:
        return [result for results in self.results.values() for result in results]


@dataclass(frozen=True)
class Site:
    """What checks may consult. They are made anew when the config is reloaded."""

    config: Config
    snapshot: Snapshot


class Check(ABC):
    """One kind of evidence. A check that raises or runs out of time counts neither way."""

    name: str
    stage = Stage.MESSAGE
    deadline_seconds = 2.0

    def __init__(self, site: Site) -> None:
        self.site, self.config = site, site.config

    def is_enabled(self) -> bool:
        return True

    @abstractmethod
    async def run(self, mail: Mail) -> Results:
        """Only a network check may wait. It must not block, nor change the message."""
