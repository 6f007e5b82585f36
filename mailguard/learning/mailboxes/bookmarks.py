"""Where each source was left off, so that the next reading yields only what is new.

A bookmark is saved once its messages are learned. Losing one costs one full reading and nothing else.
"""

import contextlib
import hashlib
import json
import logging
import os
import re
import sqlite3
import stat
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from sqlitedict import SqliteDict

from mailguard.core.errors import MailguardError
from mailguard.core.statedir import make_private_dir, touch_private
from mailguard.learning.mailboxes import folders, mbox
from mailguard.learning.mailboxes.folders import Skipped
from mailguard.learning.mailboxes.formats import UnreadableError
from mailguard.learning.mailboxes.reader import (
    MAX_BYTES,
    Advance,
    Message,
    Reader,
    ignore,
    reason_of,
    stat_of,
)
from mailguard.learning.mailboxes.symlinks import open_safely

VERSION = 1
_END_BYTES = 16 * 1024
_WRITER_TIMEOUT_SECONDS = 300
# Mail programs keep their flags in these headers, and rewrite them in old messages.
_FLAG_HEADERS = re.compile(
    rb"\n(?:Status|Content-Length|Lines|X-(?:Status|Keywords|Label|UID|IMAPbase|Mozilla-\w+)):[^\n]*",
    re.IGNORECASE,
)

Record = TypeVar("Record", bound=msgspec.Struct)

# sqlitedict logs each error with a stack trace, and then raises it as well.
logging.getLogger("sqlitedict").disabled = True


class FileBookmark(msgspec.Struct, array_like=True):
    digests: list[str]
    size: int = -1
    """-1 while the file is being written: the next reading then starts from its top."""
    modified: int = 0
    ends_digest: str = ""
    """A digest of the file's first and last bytes, which stay as they are when an mbox is appended to."""
    mbox_entries: int = 0


class Bookmark(msgspec.Struct):
    version: int = VERSION
    maildir_names: list[str] = []
    files: dict[str, FileBookmark] = {}


class Bookmarks:
    """The file is open only during a call, since sqlitedict's thread does not survive a fork."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "bookmarks.sqlite"
        self._checked = False

    def save(self, key: str, bookmark: Bookmark) -> None:
        self.save_together({key: bookmark})

    def load(self, keys: Iterable[str], kind: type[Record]) -> dict[str, Record]:
        """The records that exist, are sound and have today's `version`."""
        records = {}
        if self._path.exists():
            with self._open() as table:
                for key in keys:
                    with contextlib.suppress(KeyError, ValueError, msgspec.ValidationError):
                        record = msgspec.convert(saved := table[key], kind)
                        if saved.get("version") == VERSION:
                            records[key] = record
        return records

    def save_together(self, records: Mapping[str, msgspec.Struct]) -> None:
        with self._open() as table:
            for key, record in records.items():
                table[key] = msgspec.to_builtins(record)
            table.commit()

    def prune(self, prefix: str, wanted: Container[str]) -> None:
        """Drop the records whose keys start with `prefix`, but for those wanted."""
        if self._path.exists():
            with self._open() as table:
                for key in [key for key in table if key.startswith(prefix) and key not in wanted]:
                    del table[key]
                table.commit()

    def erase(self, is_doomed: Callable[[str], bool]) -> None:
        """Drop the records with such keys, and wipe the room that they and earlier versions took."""
        if doomed := [key for key in (json.loads(key) for key, _ in self.everything()) if is_doomed(key)]:
            with self._open() as table:
                for key in doomed:
                    del table[key]
                table.commit()
                table.conn.select_one("VACUUM")

    def everything(self) -> list[tuple[str, str]]:
        """Each key and record as JSON. It writes nothing, and a damaged file gives none."""
        if self._path.is_symlink() or not self._path.exists():
            return []
        uri = f"{self._path.absolute().as_uri()}?mode=ro"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as file:
            return file.execute("SELECT key, CAST(value AS TEXT) FROM bookmarks").fetchall()
        return []

    def replace_everything(self, records: Iterable[tuple[str, str]]) -> None:
        with self._open() as table:
            table.clear()
            for key, record in records:
                with contextlib.suppress(ValueError):
                    table[json.loads(key)] = json.loads(record)
            table.commit()

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        make_private_dir(self._path.parent)
        if self._path.is_symlink():
            raise MailguardError(f"{self._path}: is a symbolic link; remove it")
        try:
            if not self._checked:
                self._discard_if_damaged()
                self._checked = True
            # json, unlike msgspec and sqlite3, takes the surrogates of file names that are not UTF-8.
            with SqliteDict(
                str(touch_private(self._path)),
                tablename="bookmarks",
                encode=json.dumps,
                decode=json.loads,
                encode_key=json.dumps,
                decode_key=json.loads,
                outer_stack=False,
            ) as table:
                yield table
        except sqlite3.Error as error:
            raise MailguardError(f"{self._path}: {error}") from None

    def _discard_if_damaged(self) -> None:
        """sqlitedict does not sync its writes, so a power cut can ruin the file."""
        try:
            with contextlib.closing(sqlite3.connect(touch_private(self._path))) as connection:
                if connection.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            self._path.unlink(missing_ok=True)


class NewMessages:
    """Iterates over the messages at `path` that `bookmark` does not cover. An empty source is no error.

    Afterwards `self.bookmark` covers them too. It stays the old one if the iteration is not finished.
    """

    def __init__(
        self,
        path: str,
        bookmark: Bookmark,
        skipped: Skipped,
        advance: Advance = ignore,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self.bookmark, self.is_finished = bookmark, False
        self._path = path
        self._reader = Reader(skipped, advance, max_bytes, open_safely)

    def __iter__(self) -> Iterator[Message]:
        if not stat.S_ISDIR(stat_of(self._path).st_mode):
            return self._in_files([self._path])
        # A folder that is out of reach is one failure, and not a skip for each message.
        os.close(open_safely(self._path))
        if (files := folders.maildir_files(self._path, self._reader.skip)) is not None:
            return self._in_maildir(files)
        return self._in_files(folders.folder_files(self._path, self._reader.skip))

    def _in_maildir(self, files: list[str]) -> Iterator[Message]:
        by_name = {folders.unique_name(file): file for file in files}
        # Names that have gone are dropped, so that a message that is moved back counts as new.
        read = by_name.keys() & self.bookmark.maildir_names
        unread = [file for name, file in by_name.items() if name not in read]
        for message in self._reader.maildir(self._path, unread):
            read.add(folders.unique_name(message.source))
            yield message
        self.bookmark, self.is_finished = Bookmark(maildir_names=sorted(read)), True

    def _in_files(self, files: list[str]) -> Iterator[Message]:
        known = {digest for file in self.bookmark.files.values() for digest in file.digests}
        by_name = {}
        for file in files:
            name = os.path.basename(file)
            old, current = self.bookmark.files.get(name, FileBookmark([])), FileBookmark([])
            try:
                before = os.stat(file)
                if (before.st_size, before.st_mtime_ns) == (old.size, old.modified):
                    self._reader.advance(old.size)
                    by_name[name] = old
                    continue
                for message in self._changed_part(file, before, old, current):
                    current.digests.append(digest := _digest(message.raw))
                    if digest not in known:
                        yield message
            except (OSError, UnreadableError) as error:
                if file == self._path:
                    raise MailguardError(f"{file}: {reason_of(error)}") from None
                self._reader.skip(file, reason_of(error))
                current = FileBookmark(list({*old.digests, *current.digests}))
            by_name[name] = current
        self.bookmark, self.is_finished = Bookmark(files=by_name), True

    def _changed_part(
        self, path: str, before: os.stat_result, old: FileBookmark, current: FileBookmark
    ) -> Iterator[Message]:
        """The messages after the old end if the file only grew, else all. Fills in `current` as it goes."""
        reader = self._reader
        reader.mbox_entries = 0
        with open(path, "rb", opener=open_safely) as file:
            descriptor = file.fileno()
            ends_digest = _ends_digest(descriptor, before.st_size)
            ends_in_line_feed = os.pread(descriptor, 1, max(before.st_size - 1, 0)) == b"\n"
            if (
                old.mbox_entries
                and old.size < before.st_size
                and old.ends_digest == _ends_digest(descriptor, old.size)
                and mbox.has_envelope(os.pread(descriptor, _END_BYTES, old.size).lstrip())
            ):
                current.digests += old.digests
                file.seek(old.size)
                messages = reader.stream(path, file, entries_before=old.mbox_entries)
            else:
                messages = reader.stream(path, file)
            is_mbox = mbox.has_envelope(os.pread(descriptor, _END_BYTES, 0))
            last = None
            for message in messages:
                if last:
                    yield last
                last = message
        after = os.stat(path)
        if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            return
        # The last message of an mbox may be half delivered; it is left for the next reading.
        is_fresh = time.time() - after.st_mtime < _WRITER_TIMEOUT_SECONDS
        is_cut_short = reader.mbox_entries > 1 and not ends_in_line_feed
        if is_mbox and is_fresh and (is_cut_short or os.path.exists(f"{path}.lock")):
            return
        if last:
            yield last
        current.size, current.modified, current.ends_digest = before.st_size, before.st_mtime_ns, ends_digest
        current.mbox_entries = reader.mbox_entries


def _ends_digest(descriptor: int, end: int) -> str:
    size = min(end, _END_BYTES)
    return _short_hash(os.pread(descriptor, size, 0) + os.pread(descriptor, size, end - size))


def _digest(raw: bytes) -> str:
    headers, _, body = raw.replace(b"\r", b"").partition(b"\n\n")
    return _short_hash(_FLAG_HEADERS.sub(b"", b"\n" + headers) + body.rstrip())


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
