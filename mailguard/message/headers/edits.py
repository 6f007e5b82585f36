"""The changes to a message's header, and their making on its original bytes."""

import functools
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from mailguard.message.headers import authresults
from mailguard.message.headers.authresults import UNEDITED, ResultsEdit
from mailguard.message.headers.header import Header
from mailguard.message.lines import search_in_steps

_STEP = 64 * 1024
_MOST_RESULTS = 100
"""So many Authentication-Results headers are looked at. No honest message has more, and the rest go."""

# Blanks may stand before the colon. After so many, the name alone is enough.
_COLON = rb"(?:[ \t]{500}|[ \t]*+:)"
_FIELD_END = re.compile(rb"\n(?![ \t])")
_FIELD_VALUE = rb"%b[^\n]*+(?s:.*?)(?=%b|\Z)" % (_COLON, _FIELD_END.pattern)
_RESULTS_START = re.compile(rb"\n%b%b" % (authresults.NAME, _COLON), re.IGNORECASE)


class HeaderEdits(NamedTuple):
    """All that changes in one copy of a message. The milter asks the mail server to do what `apply` does."""

    header: Header
    added: Sequence[tuple[str, str]] = ()
    """Names and values to go above all other fields, top first. Each is one line."""
    removed: tuple[bytes, ...] = ()
    """Every field that the message came with under these names, in lower case, goes."""
    results: ResultsEdit = UNEDITED
    """Says which of its Authentication-Results headers go."""
    subject_prefix: bytes = b""
    """To go before the text of its first subject."""
    signatures: Sequence[tuple[str, str]] = ()
    """Fields that sign the result of all the other edits. They go on top, and are folded with LF."""
    body: bytes | None = None
    """Takes the place of a signed body whose lines were too long to be sent."""

    def apply(self, trace: bytes = b"") -> tuple[bytes, memoryview]:
        """The edited message as (header, the rest), so that a large body is never copied.

        `trace` is whole lines that go below the added fields. Those end as the message's first line does.
        """
        header, raw, view = self.header, self.header.raw, memoryview(self.header.raw)
        # The line feed in front lets the patterns treat the first field like any other.
        if self.subject_prefix and (start := header.subject_start()):
            kept = b"".join((b"\n", view[:start], self.subject_prefix, view[start : header.end]))
        else:
            kept = b"\n" + view[: header.end]
        if self.removed and header.may_have(*self.removed):
            kept = _without(self.removed, kept)
        if self.results.removes and header.may_have(authresults.NAME):
            kept = _without_forged_results(kept, self.results)
        first_line_end = raw.find(b"\n")
        newline = "\r\n" if first_line_end < 0 or raw.endswith(b"\r", 0, first_line_end) else "\n"
        added = "".join([f"{name}: {value}{newline}" for name, value in self.added])
        rest = view[header.end :]
        if self.signatures:
            signed = "".join([f"{name}: {value}\n" for name, value in self.signatures])
            added = signed.replace("\n", newline) + added
            if self.body is not None:
                rest = memoryview(newline.encode() + self.body)
        return b"".join((added.encode(), trace, memoryview(kept)[1:])), rest


def _without_forged_results(headers: bytes, results: ResultsEdit) -> bytes:
    fields: list[tuple[int, int, int]] = []
    at = 0
    while len(fields) < _MOST_RESULTS and (
        name := search_in_steps(_RESULTS_START, headers, at, len(headers))
    ):
        following = search_in_steps(_FIELD_END, headers, name.end(), len(headers))
        at = following.start() if following else len(headers)
        fields.append((name.start(), name.end(), at))
    if not fields:
        return headers
    if len(fields) == _MOST_RESULTS:
        headers = headers[:at] + _without((authresults.NAME,), headers[at:])
    kept, at = [], 0
    for place in results.forged([headers[value:end] for _, value, end in fields]):
        kept.append(headers[at : fields[place][0]])
        at = fields[place][2]
    return b"".join((*kept, headers[at:]))


@functools.cache
def _fields_named(names: tuple[bytes, ...]) -> re.Pattern[bytes]:
    return re.compile(rb"\n(?:%b)%b" % (b"|".join(names), _FIELD_VALUE), re.IGNORECASE)


def _without(names: tuple[bytes, ...], headers: bytes) -> bytes:
    """Long headers go in steps of whole fields, which bounds the memory and lets other threads run."""
    unwanted = _fields_named(names)
    if len(headers) <= _STEP:
        return unwanted.sub(b"", headers)
    kept, at = io.BytesIO(), 0
    while at < len(headers):
        following = search_in_steps(_FIELD_END, headers, at + _STEP, len(headers))
        end = following.start() if following else len(headers)
        # The start of a very long last field is enough to tell whether it stays.
        looked_at = headers[at:end] if end - at <= 2 * _STEP else headers[at : at + 2 * _STEP].rstrip(b"\n")
        pieces = unwanted.split(looked_at)
        kept.write(b"".join(pieces))
        if pieces[-1]:
            kept.write(memoryview(headers)[at + len(looked_at) : end])
        at = end
    return kept.getvalue()
