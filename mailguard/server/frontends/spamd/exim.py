"""The envelope that Exim sends: lines of its own above the message, and what our recipe puts in User."""

import re

from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import Envelope
from mailguard.server.frontends.spamd.request import Request

USER_MARK = "exim,"
"""Then come the client, the login, the HELO name and any other scanner's action, each with a comma."""
MAX_USER = 127

_FROM_LINE = rb"From [^\n]*\n"
# Left out for the null sender. Exim always writes the last line, so none of the sender's can pass for these.
_SENDER_LINE = rb"X-Envelope-From: <(?P<sender>[^\n]*)>\n"
_RECIPIENTS_LINE = rb"X-Envelope-To: (?P<recipients>[^\n]*)\n"
_OWN_LINES = re.compile(_FROM_LINE + rb"(?:%b)?" % _SENDER_LINE + _RECIPIENTS_LINE)
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_RECIPIENT = re.compile(rf"(?:{_QUOTED}|\\.|[^, ])++")


def split_envelope(request: Request, data: bytes) -> tuple[Envelope, bytes] | None:
    """The envelope and the message. None unless Exim is asking: spamc passes on whatever a file holds."""
    lines = _OWN_LINES.match(data) if (request.verb, request.version) == ("REPORT", 1.2) else None
    if not lines:
        return None
    sender, recipients = (lines[name] or b"" for name in ("sender", "recipients"))
    # Exim cuts User short, and a field that has lost its comma is left out.
    fields = request.user.split(",")[1:-1] if request.user.startswith(USER_MARK) else []
    client, login, helo, other_action = [*fields, "", "", "", ""][:4]
    envelope = Envelope(
        "spamd",
        client=_ip(client),
        helo=helo,
        login=login,
        sender=sender.decode(errors="replace"),
        recipients=tuple(_RECIPIENT.findall(recipients.decode(errors="replace"))),
        # What the DATA ACL adds is not in the message yet.
        arrival="unchecked",
        # Our recipe rejects or tags.
        can_hold=not fields,
        other_action=other_action,
        can_learn=True,
        cutoffs="off" if login else "usual",
    )
    return envelope, data[lines.end() :]


def _ip(text: str) -> str:
    try:
        return str(parse_ip(text))
    except ValueError:
        return ""
