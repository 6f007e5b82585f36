"""Reads the PATH arguments of a command, with a progress bar and a report of what was skipped."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.core.verdict import Label
    from mailguard.learning.mailboxes import Message

PATH = click.Path(allow_dash=True, readable=False)
_NAMED_SKIPS = 20
_QUIET_SECONDS = 0.5


class LabelledPathsCommand(click.Command):
    """Explains a PATH with no option before it, as a shell's wildcard leaves. Its label is not guessed."""

    allow_extra_args = True

    def invoke(self, ctx: click.Context) -> object:
        if ctx.args:
            raise click.UsageError(
                f"{printable(ctx.args[0])} has no label. Put --spam or --ham before each PATH, "
                "or name the folder instead of its files.",
                ctx,
            )
        return super().invoke(ctx)


def refuse_to_overwrite_data(output: Path) -> None:
    from mailguard.learning.mailboxes.reader import ignore, read_messages

    if not (output.is_file() and os.access(output, os.R_OK)):
        return
    with output.open("rb") as file:
        head = file.read(19)
    # SQLite's header tells a database in use, which is in WAL mode, from a backup, which is not.
    if head.startswith(b"SQLite format 3") and head[18:] == b"\2":
        raise MailguardError(f"{output} is a live database, which would be overwritten; choose another name")
    try:
        next(read_messages(str(output), ignore), None)
    except MailguardError:
        return
    raise MailguardError(f"{output} holds mail, which would be overwritten; choose another name")


class Mailboxes(contextlib.ExitStack):
    """Use it in a `with` block, whose end finishes the bar and reports the skips."""

    def __init__(self, config: "Config", paths: Sequence[str], doing: str, bar: bool = True) -> None:
        super().__init__()
        self.max_bytes = config.limits.message_bytes
        self._paths, self._doing, self._following = paths, doing, config.following
        self._bar_due = time.monotonic() + _QUIET_SECONDS if bar and sys.stderr.isatty() else None
        self._bytes_read = self._skips = 0
        self._first_skips: list[str] = []
        self._update_bar: Callable[[int], None] | None = None
        self.callback(self._report_skips)

    def read(self, path: str) -> Iterator["Message"]:
        from mailguard.learning.mailboxes import read_messages

        return read_messages(path, self.skipped, self.advance, self.max_bytes)

    def read_as(self, label: "Label", path: str) -> Iterator["Message"]:
        """For ham, without what the mailbox itself marks as junk."""
        from mailguard.learning.mailboxes.screening import HamScreen

        messages = self.read(path)
        return HamScreen(self._following, self.skipped).passed(messages) if label == "ham" else messages

    def read_all(self) -> Iterator["Message"]:
        for path in self._paths:
            yield from self.read(path)

    def skipped(self, name: str, reason: str) -> None:
        if os.path.isdir(name) and os.path.realpath(name) in self._named:
            return  # A subfolder that is read in its own turn.
        self._skips += 1
        if self._skips <= _NAMED_SKIPS:
            self._first_skips.append(printable(f"skipped {name}: {reason}"))

    def advance(self, size: int) -> None:
        if self._bar_due is None:
            return
        self._bytes_read += size
        if time.monotonic() >= self._bar_due:
            self._update_bar = self._update_bar or self._start_bar()
            self._update_bar(self._bytes_read)
            self._bytes_read, self._bar_due = 0, time.monotonic() + 0.1

    @cached_property
    def _named(self) -> set[str]:
        return set(map(os.path.realpath, self._paths))

    def _start_bar(self) -> Callable[[int], None]:
        """Only once the work has proved long, since it has to measure the mailboxes."""
        from mailguard.learning.mailboxes import total_bytes

        total = max(sum(map(total_bytes, self._paths)), 1)
        bar = self.enter_context(click.progressbar(length=total, label=self._doing, file=sys.stderr))
        self.callback(lambda: bar.update(self._bytes_read))
        return bar.update

    def _report_skips(self) -> None:
        for line in self._first_skips:
            click.echo(line, err=True)
        if self._skips:
            unnamed = self._skips - len(self._first_skips)
            click.echo(f"{self._skips} skipped in all" + f", {unnamed} not named" * bool(unnamed), err=True)
