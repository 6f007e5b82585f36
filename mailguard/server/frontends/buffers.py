"""The limits on what a connection may hold in memory."""

import io

from mailguard.delivery.reply import Reply
from mailguard.filter.gateway import Gateway

# This much of each message is taken whatever else the worker holds, so large mail cannot shut out small.
_UNCOUNTED_BYTES = 256 * 1024
HEAD_BYTES = 32 * 1024
"""This much of a refused message is kept, for the history to name it by its header."""
_NO_ROOM = Reply(452, "4.3.1 Too much large mail at once, try again later")
_NEVER_ROOM = Reply(452, "4.3.4 The message waits until the filter's limits.buffered_bytes is raised")


class Allowance:
    """One connection's share of `Gateway.buffered_bytes`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._held = 0
        self.is_queued = False
        """Whether the mail server has accepted the message already, and would bounce a refusal."""

    def refusal_for(self, size: int) -> Reply | None:
        """The refusal for a message that is too large even for an idle worker, if this is one."""
        limits = self._gateway.config.limits
        if size <= limits.message_bytes:
            return None
        if not self.is_queued:
            return too_large(self._gateway)
        return _NEVER_ROOM if size > limits.buffered_bytes else None

    def claim(self, size: int) -> Reply | None:
        """Make room for a message that has grown to this size, or say why there is none."""
        gateway = self._gateway
        if refusal := self.refusal_for(size):
            self.release()
            return refusal
        if size > _UNCOUNTED_BYTES:
            self.release()
            others = gateway.buffered_bytes
            if others and others + size > gateway.config.limits.buffered_bytes:
                return _NO_ROOM
            gateway.buffered_bytes, self._held = others + size, size
        return None

    def release(self) -> None:
        self._gateway.buffered_bytes -= self._held
        self._held = 0


class MessageBuffer:
    """A message that arrives in pieces. Once it has a `refusal`, only its start is kept."""

    def __init__(self, gateway: Gateway) -> None:
        self.size = 0
        self.refusal: Reply | None = None
        self._allowance = Allowance(gateway)
        self._data = io.BytesIO()
        self._unclaimed_bytes = min(_UNCOUNTED_BYTES, gateway.config.limits.message_bytes)

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        if self.refusal:
            return
        if self.size > self._unclaimed_bytes and (refusal := self._allowance.claim(self.size)):
            head = self._data.getvalue()[:HEAD_BYTES] + piece[:HEAD_BYTES]
            self.refusal, self._data = refusal, io.BytesIO(head[:HEAD_BYTES])
        else:
            self._data.write(piece)

    def message(self) -> bytes:
        return self._data.getvalue()

    def release(self) -> None:
        self._allowance.release()


def too_large(gateway: Gateway) -> Reply:
    return Reply(552, f"5.3.4 The limit for a message is {gateway.config.limits.message_bytes} bytes")
