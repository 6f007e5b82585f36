"""What a decision changes in a message's header."""

import re

from mailguard.core.verdict import Decision
from mailguard.message.headers.authresults import UNEDITED, ResultsEdit
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.header import Header
from mailguard.message.identity import identity_notes

PASS_HEADER = b"x-mailguard-release"
OBSERVED = "; mode=observe"
SPAM_POINTS = 5.0

_OWN_HEADERS = (b"x-mailguard", b"x-mailguard-category", b"x-mailguard-deception", PASS_HEADER)
_SPAMASSASSIN_HEADERS = (b"x-spam-status", b"x-spam-flag")
_MAIL_ID = re.compile(rb"\s*[a-z]+;\s+score=[0-9.]+;\s+id=([0-9a-f]+)(?:;|\s|\Z)")
_UNDERSCORES = str.maketrans("-:.", "___")


def reserved_headers(observes: bool) -> tuple[bytes, ...]:
    """The fields that no message may arrive with. While we observe, X-Spam-* are the other filter's."""
    return _OWN_HEADERS if observes else _OWN_HEADERS + _SPAMASSASSIN_HEADERS


def edits_for(
    header: Header, decision: Decision, mail_id: str, subject_tag: str = "", results: ResultsEdit = UNEDITED
) -> HeaderEdits:
    added = [] if decision.leaves else _verdict_fields(header, decision, mail_id, results)
    prefix = b""
    if decision.flags_spam and (tag := subject_tag.strip()):
        if (subject := header.subject_start()) is None:
            added.append(("Subject", tag))
        elif not header.raw.startswith(tag.encode(), subject):
            prefix = f"{tag} ".encode()
    return HeaderEdits(header, added, reserved_headers(bool(decision.would)), results, prefix)


def _verdict_fields(
    header: Header, decision: Decision, mail_id: str, results: ResultsEdit
) -> list[tuple[str, str]]:
    summary = f"{decision.verdict}; score={decision.score:.4f}; id={mail_id}"
    if decision.rule not in ("score", "untrained"):
        summary += f"; rule={decision.rule}"
    notes = identity_notes(header)
    if decision.would:
        return [("X-Mailguard", summary + OBSERVED + notes)]
    summary += notes
    is_spam = decision.verdict == "spam"
    status = f"score={decision.points:.1f} required={SPAM_POINTS} tests={test_name(decision)}"
    fields = [("X-Mailguard", summary), ("X-Spam-Status", f"{'Yes' if is_spam else 'No'}, {status}")]
    if is_spam:
        fields.append(("X-Spam-Flag", "YES"))
    if decision.signs:
        fields.append(("X-Mailguard-Deception", ", ".join(decision.signs)))
    if decision.category:
        fields.append(("X-Mailguard-Category", decision.category))
    if results.ours:
        fields.append(("Authentication-Results", results.ours))
    return fields


def mail_id_in(our_header: bytes) -> str:
    """The id is random, and we remove any such field that mail arrives with, so no sender can choose it."""
    found = _MAIL_ID.match(our_header)
    return found[1].decode() if found else ""


def is_notice(our_header: bytes) -> bool:
    """Whether this X-Mailguard value is that of a message which mailguard wrote, or of a DMARC report."""
    return b"; rule=notice;" in our_header or b"; rule=dmarc-report;" in our_header


def test_name(decision: Decision) -> str:
    """What decided, named as SpamAssassin names its rules."""
    if decision.would:
        return "MAILGUARD_OBSERVING"
    name = decision.verdict if decision.rule == "score" else decision.rule
    return "GTUBE" if name == "gtube" else "MAILGUARD_" + name.upper().translate(_UNDERSCORES)
