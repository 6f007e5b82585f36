"""The header in a message's original bytes, found once for all that look at it or edit it."""

import functools
import re

from mailguard.message.grammar import COLON_AFTER_NAME, FOLD, either
from mailguard.message.headers.fields import MAX_HEADER_BYTES, Field, split_fields
from mailguard.message.lines import blank_line, search_in_steps

_SUBJECT = re.compile(rb"^subject[ \t]*+:[ \t]*", re.IGNORECASE | re.MULTILINE)


class Header:
    """Names are given in lower case. A search in a lowered copy is much quicker than splitting the fields."""

    __slots__ = ("_lowered", "end", "raw")

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        is_empty = raw.startswith((b"\n", b"\r\n"))
        self.end = 0 if is_empty else min(blank_line(raw, 0, len(raw))[0] + 1, len(raw))
        """Where the blank line starts, or the message's length if it has none."""
        # The line feed in front makes the first field like any other.
        self._lowered = b"\n" + raw[: min(self.end, MAX_HEADER_BYTES)].lower()

    @property
    def body_start(self) -> int:
        return self.raw.find(b"\n", self.end) + 1 or len(self.raw)

    def fields(self) -> list[Field]:
        return split_fields(self.raw, 0, self.end)

    def count(self, name: bytes) -> int:
        return self._lowered.count(b"\n%b:" % name)

    def may_have(self, *names: bytes) -> bool:
        """False only if no field's name starts with any of these, however long the header is."""
        return self.end > MAX_HEADER_BYTES or _line_starting(names).search(self._lowered) is not None

    def first(self, name: bytes) -> bytes | None:
        """The value of the first field with this name, with its folds."""
        found = _field_named(name).search(self._lowered)
        return self.raw[found.start(1) - 1 : found.end() - 1] if found else None

    def subject_start(self) -> int | None:
        """The offset of the first subject's text."""
        found = search_in_steps(_SUBJECT, self.raw, 0, self.end)
        return found.end() if found else None


@functools.cache
def _line_starting(names: tuple[bytes, ...]) -> re.Pattern[bytes]:
    return re.compile(rb"\n" + either(*names))


@functools.cache
def _field_named(name: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"\n%b%b(.*+(?:\n%b.*+)*+)" % (name, COLON_AFTER_NAME, FOLD))
