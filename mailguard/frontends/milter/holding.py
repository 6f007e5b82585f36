"""Takes a message from the mail server into our quarantine, for some of its recipients or for all."""

from mailguard.delivery.relay import KNOWN_PARAMETERS
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address
from mailguard.frontends.milter import wire
from mailguard.frontends.milter.draft import Draft
from mailguard.frontends.trace import received_header, safe_name
from mailguard.message.lines import in_whole_lines
from mailguard.pipeline.gateway import Gateway
from mailguard.pipeline.holding import hold
from mailguard.verdict import Decision

# Not `relay`, which to Sendmail is the way out.
_MAILBOX_MAILERS = (b"local", b"virtual", b"lmtp", b"dovecot", b"cyrus", b"maildrop")


async def hold_for(gateway: Gateway, draft: Draft, decisions: dict[int, Decision]) -> Reply:
    """`decisions` has those for whom it is to be held, by their places among the recipients."""
    mail, envelope = draft.mail, draft.mail.envelope
    mail.raw = await gateway.work_on(mail.raw, lambda: in_whole_lines(mail.raw))
    helo = safe_name(envelope.helo) or "unknown"
    origin = {"HELO": helo, "SOURCE": "REMOTE"}
    if envelope.client:
        origin["ADDR"] = f"IPv6:{envelope.client}" if ":" in envelope.client else envelope.client
    # The mail server does not show a milter the Received header that it has made.
    trace = received_header(envelope, helo, envelope.client, gateway.setup.hostname, "ESMTP")
    recipients = [(_address(draft.rcpt_arguments[place]), its) for place, its in decisions.items()]
    local = [place for place in decisions if draft.mailers.get(place) in _MAILBOX_MAILERS]
    envelope.local_recipients = tuple(_address(draft.rcpt_arguments[place]).path for place in local)
    return await hold(gateway, mail, _address(draft.mail_arguments), recipients, origin, trace)


def removals(draft: Draft, places: dict[int, Decision]) -> bytes:
    """The server knows a recipient only as it was written."""
    paths = dict.fromkeys([draft.rcpt_arguments[place].partition(b"\0")[0] for place in places])
    return b"".join(map(wire.delete_recipient, paths))


def _address(arguments: bytes) -> Address:
    """From MAIL or RCPT. It will be part of a command, so it must stay on one line."""
    text = arguments.replace(b"\r", b" ").replace(b"\n", b" ").decode(errors="surrogateescape")
    path, *parameters = text.split("\0")
    known = [one for one in parameters if one.partition("=")[0].upper() in KNOWN_PARAMETERS]
    return Address(path.strip().removeprefix("<").removesuffix(">"), tuple(known))
