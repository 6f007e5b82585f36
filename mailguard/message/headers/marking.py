"""Our headers, added to a message's original bytes. Nothing else in it changes."""

import io
import re

from mailguard.core.verdict import Decision
from mailguard.message.headers import authresults
from mailguard.message.headers.authresults import UNEDITED, ResultsEdit
from mailguard.message.headers.fields import MAX_HEADER_BYTES
from mailguard.message.identity import identity_notes
from mailguard.message.lines import blank_line, search_in_steps

PASS_NAME = "x-mailguard-release"
OBSERVERS_HEADERS = ("x-mailguard", "x-mailguard-category", PASS_NAME)
"""While observing, only these are removed. The rest are the other filter's."""
OUR_HEADERS = (*OBSERVERS_HEADERS, "x-spam-status", "x-spam-flag")
OBSERVED = "; mode=observe"
SPAM_POINTS = 5.0

_UNDERSCORES = str.maketrans("-:.", "___")
_STEP = 64 * 1024
_MOST_RESULTS = 100
"""So many Authentication-Results headers are looked at. No honest message has more, and the rest go."""

# Blanks may stand before the colon. After so many, the name alone is enough.
_COLON = rb"(?:[ \t]{500}|[ \t]*+:)"
_UNFOLDED_LINE = rb"\n(?![ \t])"
_FIELD_VALUE = rb"%b[^\n]*+(?s:.*?)(?=%b|\Z)" % (_COLON, _UNFOLDED_LINE)
_FORGED = re.compile(rb"\n(?:%b)%b" % ("|".join(OUR_HEADERS).encode(), _FIELD_VALUE), re.IGNORECASE)
_FORGED_OBSERVERS = rb"(?i)\n(?:%b)%b" % ("|".join(OBSERVERS_HEADERS).encode(), _FIELD_VALUE)
_RESULTS_START = re.compile(rb"\n%b%b" % (authresults.NAME, _COLON), re.IGNORECASE)
_RESULTS = rb"(?i)\n%b%b" % (authresults.NAME, _FIELD_VALUE)
_FIELD_END = re.compile(_UNFOLDED_LINE)
_SUBJECT = re.compile(rb"\nsubject[ \t]*+:[ \t]*", re.IGNORECASE)


def header_end(raw: bytes) -> int:
    """Where the blank line after the headers starts, or the message's length if it has none."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    return min(blank_line(raw, 0, len(raw))[0] + 1, len(raw))


def verdict_fields(
    raw: bytes, decision: Decision, mail_id: str, results: ResultsEdit = UNEDITED
) -> list[tuple[str, str]]:
    """The headers to add to this message, top first, as (name, value). All are one line of ASCII."""
    if decision.leaves:
        return []
    summary = f"{decision.verdict}; score={decision.score:.4f}; id={mail_id}"
    if decision.rule not in ("score", "untrained"):
        summary += f"; rule={decision.rule}"
    notes = identity_notes(raw, header_end(raw[:MAX_HEADER_BYTES]))
    if decision.would:
        return [("X-Mailguard", summary + OBSERVED + notes)]
    summary += notes
    is_spam = decision.verdict == "spam"
    status = f"score={decision.points:.1f} required={SPAM_POINTS} tests={test_name(decision)}"
    fields = [("X-Mailguard", summary), ("X-Spam-Status", f"{'Yes' if is_spam else 'No'}, {status}")]
    if is_spam:
        fields.append(("X-Spam-Flag", "YES"))
    if decision.category:
        fields.append(("X-Mailguard-Category", decision.category))
    if results.ours:
        fields.append(("Authentication-Results", results.ours))
    return fields


def is_notice(our_header: bytes) -> bool:
    """Whether this X-Mailguard value is that of a message which mailguard wrote itself."""
    return b"; rule=notice;" in our_header


def test_name(decision: Decision) -> str:
    """What decided, named as SpamAssassin names its rules."""
    if decision.would:
        return "MAILGUARD_OBSERVING"
    name = decision.verdict if decision.rule == "score" else decision.rule
    return "GTUBE" if name == "gtube" else "MAILGUARD_" + name.upper().translate(_UNDERSCORES)


def mark(
    raw: bytes,
    decision: Decision,
    mail_id: str,
    subject_tag: str = "",
    trace: bytes = b"",
    results: ResultsEdit = UNEDITED,
) -> tuple[bytes, memoryview]:
    """The marked message as (headers, the rest), so that a large body is never copied.

    `trace` is a whole Received header, which goes below ours. New lines end as the message's first does.
    """
    end = header_end(raw)
    first_line_end = raw.find(b"\n")
    newline = b"\r\n" if first_line_end < 0 or raw[first_line_end - 1 : first_line_end] == b"\r" else b"\n"
    # The line feed in front lets the patterns treat the first header like any other.
    headers = _without(
        re.compile(_FORGED_OBSERVERS) if decision.would else _FORGED, b"\n" + memoryview(raw)[:end]
    )
    if results.removes:
        headers = _without_forged_results(headers, results)
    parts: list[bytes | memoryview] = [memoryview(headers)[1:]]
    added = [
        f"{name}: {value}".encode() + newline
        for name, value in verdict_fields(raw, decision, mail_id, results)
    ]
    if decision.flags_spam and (tag := subject_tag.strip().encode()):
        if not (subject := search_in_steps(_SUBJECT, headers, 0, len(headers))):
            added.append(b"Subject: " + tag + newline)
        elif not headers.startswith(tag, subject.end()):
            parts = [memoryview(headers)[1 : subject.end()], tag + b" ", memoryview(headers)[subject.end() :]]
    return b"".join((*added, trace, *parts)), memoryview(raw)[end:]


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
        headers = headers[:at] + _without(re.compile(_RESULTS), headers[at:])
    kept, at = [], 0
    for place in results.forged([headers[value:end] for _, value, end in fields]):
        kept.append(headers[at : fields[place][0]])
        at = fields[place][2]
    return b"".join((*kept, headers[at:]))


def _without(unwanted: re.Pattern[bytes], headers: bytes) -> bytes:
    """Long headers go in steps of whole fields, which bounds the memory and lets other threads run."""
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
