"""Holds an infected message that a pipe's caller wants back, and gives a notice in its place.

procmail, Sieve and spamc deliver the original when their filter fails, so a refusal would not stop it.
"""

from mailguard.config import Config
from mailguard.core.safetext import printable
from mailguard.core.verdict import VIRUS, Decision
from mailguard.delivery.transaction import Address
from mailguard.filter.checks.check import Mail
from mailguard.filter.holding import envelope_to_hold
from mailguard.languages.reader import Reader
from mailguard.languages.reasons import why
from mailguard.message.headers.field_text import header_of
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import edits_for
from mailguard.message.lines import in_whole_lines
from mailguard.message.mime.charsets import to_utf8
from mailguard.records.quarantine.spool import Spool
from mailguard.store.preferences import reader_of_notice

_KEPT_FIELDS = (b"from", b"to", b"date", b"subject")
_FIELD_BYTES = 900
_HEADER = """\
Auto-Submitted: auto-generated
MIME-Version: 1.0
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: 8bit

"""


def replace_with_notice(config: Config, spool: Spool, mail: Mail, decision: Decision) -> bytes:
    """Raises OSError unless the message is on disk."""
    header = header_of(mail.raw)
    # What a pipe is told of the recipient may be anything, and will be part of a command.
    recipient = Address(printable("".join(mail.envelope.recipients[:1])))
    held = envelope_to_hold(config, mail, Address(""), [(recipient, decision)], {}, b"")
    spool.put(held, in_whole_lines(mail.raw))
    fields = [
        b"%b: %b\n" % (name.title(), b" ".join(to_utf8(value[:_FIELD_BYTES], header.charset).split()))
        for name in _KEPT_FIELDS
        if (value := header.named.get(name)) is not None
    ]
    text = _text(reader_of_notice(config, recipient.path), decision, mail)
    notice = b"".join((*fields, _HEADER.encode(), text.encode()))
    if mail.raw[: mail.raw.find(b"\n")].endswith(b"\r"):
        notice = in_whole_lines(notice)
    return b"".join(edits_for(Header(notice), decision, mail.envelope.id, config.filter.subject_tag).apply())


def _text(reader: Reader, decision: Decision, mail: Mail) -> str:
    scan = mail.results[VIRUS][0]
    virus = scan.reason.arguments if scan.reason and scan.outcome == "infected" else ()
    lines = (
        reader.gettext("The mail filter has held this message back."),
        *why(reader, decision.rule),
        *(f"    {printable(str(name), 200)}" for name in virus),
        "",
        reader.gettext(
            "The sender's address may be forged. If you expected the message, give your mail administrator "
            "this reference: %(id)s",
            id=mail.envelope.id,
        ),
    )
    return "\n".join(lines) + "\n"
