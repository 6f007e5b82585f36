"""What a check is, and what it is given."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from mailguard.config import Config
from mailguard.config.tenants import Protection
from mailguard.core.envelope import Envelope
from mailguard.core.faults import cause_of
from mailguard.core.reason import Reason, because
from mailguard.core.verdict import CheckResult
from mailguard.message.evidence import ContentEvidence
from mailguard.message.features.passages import result_passages
from mailguard.message.headers.authresults import AuthResult
from mailguard.message.headers.header import Header
from mailguard.message.parsed import ParsedMessage
from mailguard.store.snapshot import Snapshot

if TYPE_CHECKING:
    from asyncio import Task

    from mailguard.authentication.dkim import SignatureResult
    from mailguard.authentication.dns import Resolver
    from mailguard.authentication.dns.trace import Trace
    from mailguard.authentication.reports.enclosed import Enclosed
    from mailguard.authentication.signed_message import SignedMessage
    from mailguard.filter.checks.origin import Origin
    from mailguard.message.attachments.attachment import Attachment
    from mailguard.records.dmarc.tallies import Sighting
    from mailguard.store.throttle.client import TableClient

log = logging.getLogger(__name__)

Results = Sequence[CheckResult]

STEPS = "parsing", "attachments", "rules", "score", "category", "campaign", "meaning"
"""The other steps of judging. One that fails leaves an `error` under its name, as a check does."""
PARSING, ATTACHMENTS, RULES, SCORE, CATEGORY, CAMPAIGN, MEANING = STEPS


class Stage(IntEnum):
    """The point in an SMTP dialogue from which all that a check needs is known."""

    CONNECT = 1
    SENDER = 2
    RECIPIENT = 3
    MESSAGE = 4


class Mail(Struct):
    """One message on its way through the pipeline."""

    envelope: Envelope
    raw: bytes = b""
    parsed: ParsedMessage | None = None
    evidence: ContentEvidence | None = None
    """Set before the local checks and the rules run."""
    results: dict[str, Results] = {}
    """By the name of the check, for those that have finished and had something to say."""
    started: dict[str, "Task[Results]"] = {}
    """The network checks by name. One may wait for another, through `asyncio.shield`."""
    never_ran: list[str] = []
    """The checks that failed before they could run."""
    origin: "Origin | None" = None
    """Cached by `origin_of`."""
    signed: "SignedMessage | None" = None
    """Shared by DKIM and ARC, so that the body is hashed once."""
    signatures: "Sequence[SignatureResult]" = ()
    """Set by the DKIM check."""
    sightings: "tuple[Sighting, ...]" = ()
    """What goes into the DMARC reports that we send."""
    enclosed: "Enclosed | None" = None
    """The DMARC reports that it carries, once they are read."""
    dns_trace: "Trace | None" = None
    """If the caller sets it, DNS look-ups are noted in it."""
    stated_origin: "Origin | None" = None
    """If the caller sets it, this origin is believed, even if its client is one of ours."""
    genuine_results: int = 0
    """How many of the topmost Authentication-Results in our servers' names are really theirs."""
    is_cut_short: bool = False
    """Whether `raw` is only the start of the message."""
    meaning: dict[str, float] | None = None
    """Once the second opinion has been asked for, its log-odds for each layer that got one."""
    sketch: bytes = b""
    sender_key: int = 0
    """These two are set once incoming mail is scored. The history finds its copies and sender by them."""
    tenant: str = ""
    """Whose lessons, lists and protections count. Empty for a message that is judged in parts."""
    parts: tuple[str, ...] = ()
    """The tenants for which it is judged in parts, with the empty name for the site."""
    people: list[str] | None = None
    """While a part is checked, its recipients."""
    neighbour: str = ""
    """In a part: the other tenant whose login sent it."""
    _attachments: "list[Attachment] | None" = None
    _header: Header | None = None

    @property
    def header(self) -> Header:
        """The header of `raw`. Unlike `message`, it is there before the parsing and after the judging."""
        if self._header is None or self._header.raw is not self.raw:
            self._header = Header(self.raw)
        return self._header

    @property
    def message(self) -> ParsedMessage:
        """The parsed message. There is none before the message stage."""
        assert self.parsed
        return self.parsed

    @property
    def attachments(self) -> "list[Attachment]":
        """Every file in the message, the members of archives among them."""
        if self._attachments is None:
            from mailguard.message.attachments.listing import attachments_of

            self._attachments = attachments_of(self.message)
        return self._attachments

    def all_results(self) -> list[CheckResult]:
        return [result for results in self.results.values() for result in results]


@dataclass(frozen=True)
class Site:
    """What checks may consult. They are made anew when the config is reloaded."""

    config: Config
    snapshot: Snapshot
    tenant: str = ""
    """Set only for a check that is made for each tenant."""

    @property
    def protection(self) -> Protection:
        return self.config.protections[self.tenant]

    @cached_property
    def resolver(self) -> "Resolver":
        from mailguard.authentication.dns import Resolver

        return Resolver([str(server) for server in self.config.dns.servers])

    @cached_property
    def throttle(self) -> "TableClient":
        from mailguard.store.throttle.client import TableClient

        return TableClient(self.config)


class BaseCheck(ABC):
    """One kind of evidence. A check that raises or runs out of time counts neither way."""

    name: str
    scope: Literal["message", "part", "tenant"] = "part"
    """For mail to several tenants, a local check is run for each one's part, or once for the `message`.

    One that reads `site.protection` is also made for each `tenant`.
    """

    def __init__(self, site: Site) -> None:
        self.site, self.config = site, site.config

    def is_enabled(self) -> bool:
        return True

    def people(self, mail: Mail) -> Iterable[str]:
        """The recipients for whom it is to look, each once."""
        if mail.people is not None:
            return mail.people
        return dict.fromkeys(map(self.config.people.person, mail.envelope.recipients))

    @classmethod
    def failure(cls, mail: Mail, config: Config, error: Exception) -> Results:
        """What stands for its results if it raises, or cannot be made."""
        return failure_of(cls.name, mail, error)


class Check(BaseCheck):
    """A local check, which has its answer at once."""

    @abstractmethod
    def run(self, mail: Mail) -> Results:
        """It must not block, nor change the message."""


class NetworkCheck(BaseCheck):
    """A check that waits for another server."""

    stage = Stage.MESSAGE
    deadline_seconds = 2.0

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        """Whether to start now. A check that is never due costs the message nothing."""
        return stage >= self.stage

    def limits_own_time(self, mail: Mail) -> bool:
        """Whether it is sure to end before its deadline, and so needs no timer."""
        return False

    @abstractmethod
    async def run(self, mail: Mail) -> Results:
        """It must not block, nor change the message."""


def failure_of(name: str, mail: Mail, error: Exception) -> Results:
    """Logs the fault of a check or a step, and gives the result that shows it."""
    whose = f"id={mail.envelope.id}: " if mail.envelope.id else ""
    log.error("%sthe %s check failed: %s", whose, name, cause_of(error))
    return [CheckResult(name, "error", because("check-failed", name))]


def check_in(module: str) -> type[Any]:
    """The one check that this module defines."""
    classes = [member for member in vars(import_module(module)).values() if isinstance(member, type)]
    [check] = [kind for kind in classes if issubclass(kind, BaseCheck) and kind.__module__ == module]
    return check


def noted_result(
    check: str, outcome: str, domain: str, reason: Reason | None = None, rule: str = "", identity: str = ""
) -> CheckResult:
    """A result that the history keeps, and our header notes. With a `rule`, it makes the message spam."""
    passages = tuple(result_passages([AuthResult(check, outcome, domain)]))
    return CheckResult(check, outcome, reason, "suspect" if rule else "", rule, domain, identity, passages)
