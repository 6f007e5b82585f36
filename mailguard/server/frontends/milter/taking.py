"""Takes recipients off the mail server's message: into our quarantine, or onto a copy of their own."""

import asyncio
import logging
import re
from collections.abc import Iterable

from mailguard.authentication.signing.signer import Signer
from mailguard.config.server import ServerSettings
from mailguard.core.verdict import Decision
from mailguard.delivery.passes import apply_with_pass
from mailguard.delivery.relay import KNOWN_PARAMETERS
from mailguard.delivery.reply import Reply
from mailguard.delivery.submit import submit
from mailguard.delivery.transaction import Address
from mailguard.filter.copies import Copy
from mailguard.filter.gateway import Gateway
from mailguard.filter.header_edits import header_edits
from mailguard.filter.holding import hold
from mailguard.message.lines import in_whole_lines
from mailguard.server.frontends.milter import wire
from mailguard.server.frontends.milter.draft import Draft
from mailguard.server.frontends.paths import mailbox_in, path_in
from mailguard.server.frontends.trace import received_header, safe_name

log = logging.getLogger(__name__)

# Not `relay`, which to Sendmail is the way out.
_MAILBOX_MAILERS = (b"local", b"virtual", b"lmtp", b"dovecot", b"cyrus", b"maildrop")
_REFUSED_MAILER = b"error"
_SOURCE_ROUTE = re.compile(r"\A@[^:]+:")
_PUBLIC_PORTS = (25, 465, 587)
# The mail server must hear from us before it gives up, or it would have the message sent again.
_COPY_SECONDS = 20


async def hold_for(gateway: Gateway, draft: Draft, decisions: dict[int, Decision]) -> Reply:
    """`decisions` is for the recipients whose mail is to be held, by their places in the envelope."""
    origin, trace = await _take_over(gateway, draft)
    recipients = [(_address(draft.rcpt_arguments[place]), decision) for place, decision in decisions.items()]
    local = [place for place in decisions if draft.mailers.get(place) in _MAILBOX_MAILERS]
    draft.mail.envelope.local_recipients = tuple(_address(draft.rcpt_arguments[at]).path for at in local)
    return await hold(gateway, draft.mail, _address(draft.mail_arguments), recipients, origin, trace)


async def send_copy(gateway: Gateway, draft: Draft, copy: Copy, signer: Signer | None) -> dict[int, Reply]:
    """By their places, the recipients for whom the next hop has taken the copy."""
    config, mail = gateway.config, draft.mail
    # The next hop relays, so it gets nobody whom the mail server has refused.
    places = [place for place in copy.places if draft.mailers.get(place) != _REFUSED_MAILER]
    if not (places and draft.mail_arguments and _next_hop_takes_copies(config.server)):
        return {}
    origin, trace = await _take_over(gateway, draft)

    def marked() -> tuple[bytes, memoryview]:
        addresses = [draft.recipients[place] for place in places]
        edits = header_edits(mail, copy.decision, config)
        return apply_with_pass(config, "copy", signer.signed(edits) if signer else edits, addresses, trace)

    sender, recipients = _address(draft.mail_arguments), [_address(draft.rcpt_arguments[at]) for at in places]
    try:
        async with asyncio.timeout(_COPY_SECONDS):
            replies = await submit(config, sender, recipients, *await asyncio.to_thread(marked), origin)
    except OSError as error:
        log.warning("id=%s could not be copied: %s", mail.envelope.id, str(error) or "timed out")
        return {}
    if failure := next((reply for reply in replies if not reply.accepted), None):
        log.warning("id=%s could not be copied: %s", mail.envelope.id, failure)
    return {place: reply for place, reply in zip(places, replies, strict=True) if reply.accepted}


def recipient_removals(draft: Draft, places: Iterable[int]) -> bytes:
    """Sendmail knows a recipient only as it was written, and Postfix without a name or a source route."""
    written = [draft.rcpt_arguments[place].partition(b"\0")[0] for place in places]
    bare = [_SOURCE_ROUTE.sub("", mailbox_in(_address(path).path)) for path in written]
    paths = [*written, *(f"<{mailbox}>".encode(errors="surrogateescape") for mailbox in bare)]
    return b"".join(map(wire.delete_recipient, dict.fromkeys(paths)))


def _next_hop_takes_copies(server: ServerSettings) -> bool:
    """A mailbox knows no aliases, and on a public port OpenDKIM would sign a stranger's mail as ours."""
    return not (server.maildir or server.relay.lmtp or server.relay.port in _PUBLIC_PORTS)


async def _take_over(gateway: Gateway, draft: Draft) -> tuple[dict[str, str], bytes]:
    """Makes the message fit for SMTP. Returns its XFORWARD attributes and our Received header."""
    mail, envelope = draft.mail, draft.mail.envelope
    mail.raw = await gateway.work_on(mail.raw, lambda: in_whole_lines(mail.raw))
    helo = safe_name(envelope.helo) or "unknown"
    origin = {"HELO": helo, "SOURCE": "REMOTE"}
    if envelope.client:
        origin["ADDR"] = f"IPv6:{envelope.client}" if ":" in envelope.client else envelope.client
    # The mail server does not show a milter the Received header that it has made.
    return origin, received_header(envelope, helo, envelope.client, gateway.setup.hostname, "ESMTP")


def _address(arguments: bytes) -> Address:
    """The address in MAIL or RCPT. It will be part of a command, so it must stay on one line."""
    text = arguments.replace(b"\r", b" ").replace(b"\n", b" ").decode(errors="surrogateescape")
    path, *parameters = text.split("\0")
    known = [word for word in parameters if word.partition("=")[0].upper() in KNOWN_PARAMETERS]
    return Address(path_in(path.strip() or "<>"), tuple(known))
