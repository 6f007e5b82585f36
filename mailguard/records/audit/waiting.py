"""Entries that the audit log's database could not take wait in the state directory.

They are written into the names of empty files, which a full disk takes, so that mail can still be released.
"""

import base64
import contextlib
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from mailguard.core.statedir import make_private_dir, sync_dir, touch_private
from mailguard.records.audit.entry import AuditEntry

_PIECE_CHARACTERS = 200
_NAME = re.compile(r"\.audit-(?P<batch>\w+)-\d{6}-(?P<piece>[\w=-]+)")


def put_by(state_dir: Path, entries: Sequence[AuditEntry]) -> None:
    text = base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(entries))).decode()
    make_private_dir(state_dir)
    for place, start in enumerate(range(0, len(text), _PIECE_CHARACTERS)):
        touch_private(state_dir / f".audit-{entries[0].id}-{place:06}-{text[start:][:_PIECE_CHARACTERS]}")
    sync_dir(state_dir)


def waiting_batches(state_dir: Path) -> Iterator[tuple[list[AuditEntry], list[Path]]]:
    """Each with its files. One that is still being written is left out."""
    batches = defaultdict(list)
    with contextlib.suppress(FileNotFoundError):
        for found in filter(None, map(_NAME.fullmatch, sorted(os.listdir(state_dir)))):
            batches[found["batch"]].append(found)
    for names in batches.values():
        try:
            text = zlib.decompress(base64.urlsafe_b64decode("".join(name["piece"] for name in names)))
            entries = msgspec.json.decode(text, type=list[AuditEntry])
        except (ValueError, zlib.error):
            continue
        yield entries, [state_dir / name[0] for name in names]
