"""What every destination offers: a sender, recipients, then the message."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mailguard.delivery.reply import Reply


class Address(NamedTuple):
    """A sender or recipient exactly as the client wrote it, bytes that are not UTF-8 as surrogates."""

    path: str
    parameters: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """The address as valid Unicode."""
        return self.path.encode(errors="surrogateescape").decode(errors="replace")


class Transaction(ABC):
    """One message on its way. Trouble is never raised: it comes back as a 4xx reply."""

    def __init__(self, destination: "Destination", sender: Address, origin: Mapping[str, str]) -> None:
        self.destination = destination
        self.sender = sender
        self.origin = origin
        """XFORWARD attributes that describe the original client."""
        self.recipients: list[Address] = []
        """The recipients accepted so far."""

    @abstractmethod
    async def begin(self, recipients: Sequence[Address]) -> tuple[Reply, list[Reply]]:
        """The reply to the sender and, if that is accepted, to the recipients that are known so far."""

    @abstractmethod
    async def add(self, recipients: Sequence[Address]) -> list[Reply]: ...

    @abstractmethod
    async def send(self, head: bytes, rest: memoryview) -> list[Reply]:
        """Deliver a message whose lines all end in CRLF. There is a reply for each of `recipients`."""

    @abstractmethod
    def close(self) -> None:
        """Finish, abandoning the message if it was not sent. May be called again."""


class Destination(ABC):
    @abstractmethod
    def transaction(self, sender: Address, origin: Mapping[str, str], one_reply: bool) -> Transaction:
        """`one_reply` says that the client can be given only one answer for all recipients."""

    async def deliver(
        self,
        sender: Address,
        origin: Mapping[str, str],
        recipients: Sequence[Address],
        head: bytes,
        rest: memoryview,
    ) -> list[Reply]:
        """A whole transaction, with a reply for each recipient."""
        transaction = self.transaction(sender, origin, one_reply=False)
        try:
            begun, added = await transaction.begin(recipients)
            if not begun.accepted:
                return [begun] * len(recipients)
            sent = iter(await transaction.send(head, rest) if transaction.recipients else ())
            return [next(sent) if reply.accepted else reply for reply in added]
        finally:
            transaction.close()

    async def sends_notices(self) -> bool:
        """Whether the destination is known to honour a request for delivery notices (RFC 3461)."""
        return False

    @abstractmethod
    def close(self) -> None:
        """Let go of what is kept between messages. Transactions under way carry on."""
