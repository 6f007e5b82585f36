"""Delivery to a Maildir, for running with no other server."""

import asyncio
import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mailguard.core.part_states import note_part
from mailguard.core.statedir import make_private_dir, open_private, sync_dir
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Destination, Transaction


class Maildir(Destination):
    def __init__(self, path: Path, hostname: str) -> None:
        self.path = path
        self._hostname = hostname
        self._make_folders()

    def transaction(self, sender: Address, origin: Mapping[str, str], one_reply: bool) -> Transaction:
        return _MaildirTransaction(self, sender, origin)

    def close(self) -> None:
        """Nothing is kept open."""

    def __str__(self) -> str:
        return f"the Maildir {self.path}"

    def store(self, head: bytes, rest: memoryview) -> str:
        """Returns the file's name once the message is on disk."""
        self._make_folders()
        seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
        name = f"{seconds}.M{microseconds:06}R{os.urandom(8).hex()}.{self._hostname[:64]}"
        draft = self.path / "tmp" / name
        try:
            with open(open_private(draft), "wb") as file:
                file.writelines((head, rest))
                file.flush()
                os.fsync(file.fileno())
            draft.rename(self.path / "new" / name)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise
        sync_dir(self.path / "new")
        return name

    def _make_folders(self) -> None:
        for folder in (self.path, self.path / "tmp", self.path / "new", self.path / "cur"):
            if not folder.is_dir():
                sync_dir(make_private_dir(folder).parent)


class _MaildirTransaction(Transaction):
    destination: Maildir

    async def begin(self, recipients: Sequence[Address]) -> tuple[Reply, list[Reply]]:
        return Reply(250, "2.1.0 Ok"), await self.add(recipients)

    async def add(self, recipients: Sequence[Address]) -> list[Reply]:
        self.recipients += recipients
        return [Reply(250, "2.1.5 Ok")] * len(recipients)

    async def send(self, head: bytes, rest: memoryview) -> list[Reply]:
        try:
            reply = Reply(
                250, f"2.0.0 Saved as {await asyncio.to_thread(self.destination.store, head, rest)}"
            )
        except OSError as error:
            reply = Reply(451, "4.3.0 Cannot store the message, try again later", str(error))
        note_part("next-hop", reply.cause)
        return [reply] * len(self.recipients)

    def close(self) -> None:
        """Nothing is written before `send`."""
