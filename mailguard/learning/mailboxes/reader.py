"""Reads the messages at a path, whatever form it has."""

import codecs
import contextlib
import io
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.learning.mailboxes import folders, formats, mbox
from mailguard.learning.mailboxes.folders import Skipped
from mailguard.learning.mailboxes.formats import UnreadableError

MAX_BYTES = 50 * 1024 * 1024
# Small enough for the allocator to reuse its memory instead of mapping new pages for each read.
_BLOCK = 96 * 1024
_EMLX_LENGTH = re.compile(rb"(\d{1,10}) *\n")
# In the property list that follows the message.
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 2

Advance = Callable[[int], object]


class Message(NamedTuple):
    source: str
    """The file's path, or `path#N` in an mbox."""
    raw: bytes


def ignore(*_: object) -> None:
    """A listener for callers that have no use for what it is told."""


def read_messages(
    path: str, skipped: Skipped, advance: Advance = ignore, max_bytes: int = MAX_BYTES
) -> Iterator[Message]:
    """Every message at `path`, in a repeatable order. `skipped` hears the name and reason of the rest.

    `advance` hears of the bytes read since its last call, which add up to `total_bytes(path)`.
    """
    reader = Reader(skipped, advance, max_bytes)
    if path != "-" and stat.S_ISDIR(stat_of(path).st_mode):
        return reader.folder(path)
    return reader.named_file(path)


def total_bytes(path: str) -> int:
    """The size on disk of the mail at `path`, for a progress bar. 0 where it is unknown, as for a pipe."""
    if path == "-":
        return 0
    files: list[str] | None = [path]
    if stat.S_ISDIR(stat_of(path).st_mode) and (files := folders.maildir_files(path, ignore)) is None:
        files = folders.folder_files(path, ignore)
    total = 0
    for file in files or ():
        with contextlib.suppress(OSError):
            total += os.stat(file).st_size
    return total


def stat_of(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except OSError as error:
        raise MailguardError(f"{path}: {error.strerror}") from None


def reason_of(error: OSError | UnreadableError) -> str:
    return getattr(error, "strerror", None) or str(error)


class Oversize(str):
    """The reason for skipping a message that is over the limit."""


class Reader:
    def __init__(
        self, skipped: Skipped, advance: Advance, max_bytes: int, opener: Callable[[str, int], int] = os.open
    ) -> None:
        self._open = opener
        self._tell_skipped, self.advance, self._max_bytes = skipped, advance, max_bytes
        self._first_skip = ""
        self.mbox_entries = 0
        """How many entries the latest mbox had, those skipped included."""

    def skip(self, name: str, reason: str) -> None:
        self._first_skip = self._first_skip or printable(f" (skipped {name}: {reason})")
        self._tell_skipped(name, reason)

    def named_file(self, path: str) -> Iterator[Message]:
        name, found = "standard input" if path == "-" else path, False
        try:
            for message in self._standard_input() if path == "-" else self.file(path):
                found = True
                yield message
        except (OSError, UnreadableError) as error:
            raise MailguardError(f"{name}: {reason_of(error)}") from None
        if not found and not self._first_skip:
            raise MailguardError(f"{name}: empty, with no messages")

    def _standard_input(self) -> Iterator[Message]:
        return self.stream("-", open(0, "rb", closefd=False))

    def folder(self, path: str) -> Iterator[Message]:
        in_maildir = folders.maildir_files(path, self.skip)
        messages = self._loose_files(path) if in_maildir is None else self.maildir(path, in_maildir)
        if (first := next(messages, None)) is None:
            raise MailguardError(f"{path}: no messages in this folder{self._first_skip}")
        yield first
        yield from messages

    def _loose_files(self, path: str) -> Iterator[Message]:
        for file in folders.folder_files(path, self.skip):
            try:
                yield from self.file(file)
            except (OSError, UnreadableError) as error:
                self.skip(file, reason_of(error))

    def maildir(self, path: str, files: list[str]) -> Iterator[Message]:
        renamed: dict[str, str] = {}
        for file in files:
            try:
                try:
                    yield from self.file(file, is_message=True)
                except FileNotFoundError:
                    # A mail client renames a message whenever its flags change.
                    name = folders.unique_name(file)
                    if not renamed or (name in renamed and not os.path.exists(renamed[name])):
                        listed = folders.maildir_files(path, ignore) or ()
                        renamed = {folders.unique_name(other): other for other in listed}
                    yield from self.file(renamed.get(name, file), is_message=True)
            except (OSError, UnreadableError) as error:
                self.skip(file, reason_of(error))

    def file(self, path: str, is_message: bool = False) -> Iterable[Message]:
        """The messages in a file. Raises OSError or UnreadableError, at once or while they are read."""
        descriptor = self._open(path, os.O_RDONLY)
        try:
            # Nearly every file is one small plain message, which needs no file object.
            raw = os.pread(descriptor, _BLOCK, 0)
        except OSError:
            raw = b""  # A pipe.
        if (size := len(raw)) < _BLOCK and size <= self._max_bytes:
            if raw.startswith(b"From ") and (is_message or path.endswith(".eml")) and mbox.has_envelope(raw):
                raw = raw.partition(b"\n")[2]
            if formats.starts_as_mail(raw) and b"\n" in raw:
                os.close(descriptor)
                self.advance(size)
                return (Message(path, raw),)
        return self.stream(path, open(descriptor, "rb"), is_message)

    def stream(
        self, path: str, file: io.BufferedReader, is_message: bool = False, entries_before: int = 0
    ) -> Iterator[Message]:
        """The messages from the file's position on. Closes the file."""
        is_message = is_message or path.lower().removesuffix(".gz").endswith(".eml")
        with file, formats.unpacked(file) as content:
            position = 0

            def read_more() -> bytes:
                nonlocal position
                block = formats.read_block(content, _BLOCK)
                if file.seekable():
                    self.advance(file.tell() - position)
                    position = file.tell()
                return block

            head = read_more()
            formats.refuse_other_formats(head)
            head = head.removeprefix(codecs.BOM_UTF8)
            if (
                (trimmed := head.lstrip()).startswith(b"From ")
                or formats.starts_as_mail(trimmed)
                or not trimmed
            ):
                head = trimmed
            if head.count(b"\r", 0, 2000) > 2 and b"\n" not in head:
                raise UnreadableError("its lines end in CR alone; convert them to LF or CRLF")
            if not is_message and mbox.has_envelope(head):
                yield from self._mbox(path, mbox.Splitter(head, read_more, self._max_bytes), entries_before)
            elif head:
                yield from self._single(path, head, read_more, is_message or path == "-")
            elif is_message:
                raise UnreadableError("empty, with no message")

    def _mbox(self, path: str, splitter: mbox.Splitter, entries_before: int) -> Iterator[Message]:
        for number, raw in enumerate(splitter, entries_before + 1):
            self.mbox_entries = number
            # Programs that save one message often keep its envelope line.
            alone = number == 1 and splitter.finished and "mbox" not in os.path.basename(path).lower()
            source = path if alone else f"{path}#{number}"
            if raw is None:
                self._skip_oversize(source)
            elif reason := mbox.why_not_mail(raw):
                self.skip(source, reason)
            else:
                yield Message(source, raw)

    def _single(
        self, path: str, head: bytes, read_more: Callable[[], bytes], is_message: bool
    ) -> Iterator[Message]:
        length = None
        if emlx := path.endswith(".emlx") and _EMLX_LENGTH.match(head):
            head, length = head[emlx.end() :], int(emlx[1])
        elif mbox.has_envelope(head):
            head = head.partition(b"\n")[2]
        if not is_message and not formats.has_mail_header(head):
            raise UnreadableError("not mail: it does not start with mail headers")
        blocks, size = [head], len(head)
        while size <= self._max_bytes and (block := read_more()):
            blocks.append(block)
            size += len(block)
        if size > self._max_bytes:
            self._skip_oversize(path)
            return
        content = b"".join(blocks)
        if length and (flags := _EMLX_FLAGS.search(content, length)) and int(flags[1]) & _EMLX_DELETED:
            self.skip(path, "marked as deleted")
        else:
            yield Message(path, content[:length])

    def _skip_oversize(self, source: str) -> None:
        self.skip(source, Oversize(f"larger than {self._max_bytes:,} bytes"))
