"""SpamAssassin's spamd protocol, for spamc, Exim and whatever else speaks it. One request a connection."""

import asyncio
import logging
import time
from collections.abc import Sequence
from os import EX_NOPERM, EX_TEMPFAIL, EX_UNAVAILABLE

from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Outcome, Status
from mailguard.filter.engine import FilterResult
from mailguard.filter.gateway import Gateway, Mail
from mailguard.filter.replacing import replace_with_notice
from mailguard.message.lines import split_preamble
from mailguard.server.frontends.buffers import MessageBuffer, too_large
from mailguard.server.frontends.client import Client
from mailguard.server.frontends.spamd.answers import PONG, UNSCORED, answer, summary, with_text
from mailguard.server.frontends.spamd.exim import USER_MARK, split_envelope
from mailguard.server.frontends.spamd.request import (
    RefusalError,
    Request,
    declared_length,
    read_head,
    read_message,
)
from mailguard.server.frontends.spamd.telling import tell
from mailguard.server.frontends.stream import Stream

log = logging.getLogger(__name__)

BUSY = RefusalError(EX_TEMPFAIL, "Too many connections, try again later").wire()
UNTRUSTED = RefusalError(EX_NOPERM, "Your address is not in this server's trusted networks").wire()
_LOGINS_STATUS: dict[str, Status] = {"defer": "deferred", "reject": "rejected"}
_Pieces = Sequence[bytes | memoryview]


async def serve(gateway: Gateway, client: Client) -> None:
    with Stream(client) as stream:
        buffer = MessageBuffer(gateway)
        try:
            request = await read_head(stream, gateway.config.limits)
            if request and request.verb != "SKIP":
                pieces = await _respond(gateway, stream, request, buffer)
                await stream.finish(pieces, gateway.config.limits.idle_seconds)
            return
        except RefusalError as refusal:
            log.warning("spamd client %s refused: %s", client.ip or "on the Unix socket", refusal)
            last_words = refusal.wire()
        except TimeoutError:
            last_words = RefusalError(EX_TEMPFAIL, "Timed out waiting for you").wire()
        finally:
            buffer.release()
        await stream.refuse(last_words)


async def _respond(gateway: Gateway, stream: Stream, request: Request, buffer: MessageBuffer) -> _Pieces:
    if request.verb == "PING":
        return [PONG]
    if request.verb == "TELL" and not gateway.config.server.spamd_allow_tell:
        raise RefusalError(EX_UNAVAILABLE, "TELL is off; server.spamd_allow_tell turns it on")
    preamble, mail = _read_mail(gateway, request, await _receive(gateway, stream, request, buffer))
    if request.verb == "TELL":
        return [await tell(gateway.config, request, mail.raw)]
    if mail.envelope.login and not (
        gateway.config.judges_outgoing or gateway.must_judge(mail.envelope.login, mail.envelope.recipients)
    ):
        gateway.record(mail, None, [Outcome("passed", "accept")], time.monotonic())
        return [UNSCORED]
    return await _verdict(gateway, request, preamble, mail)


async def _receive(gateway: Gateway, stream: Stream, request: Request, buffer: MessageBuffer) -> bytes:
    limits = gateway.config.limits
    try:
        if (declared_length(request) or 0) > limits.message_bytes:
            raise RefusalError.of(too_large(gateway))
        return await read_message(stream, limits, request, buffer)
    except RefusalError as refusal:
        if request.verb != "TELL":
            status: Status = "deferred" if refusal.code == EX_TEMPFAIL else "refused"
            gateway.record(
                _mail(request, buffer.message()), None, [Outcome(status, str(refusal))], time.monotonic()
            )
        raise


async def _verdict(gateway: Gateway, request: Request, preamble: bytes, mail: Mail) -> _Pieces:
    started, config = time.monotonic(), gateway.config
    result = await gateway.judge(mail)
    # Exim goes on with a login's mail after any error of ours, so it must be told in the report.
    if result.overall.action == "defer" and not mail.envelope.login:
        later = RefusalError(EX_TEMPFAIL, "Try again later")
        gateway.record(mail, result, [Outcome("deferred", str(later))], started)
        raise later
    if result.overall.action == "quarantine" and mail.envelope.can_replace:
        return [await _notice(gateway, preamble, mail, result, started)]
    pieces = await gateway.work_on(mail.raw, lambda: answer(request, preamble, mail, result.overall, config))
    status = _LOGINS_STATUS.get(result.overall.action, "passed") if mail.envelope.login else "passed"
    gateway.record(mail, result, [Outcome(status, summary(result.overall))], started)
    return pieces


async def _notice(
    gateway: Gateway, preamble: bytes, mail: Mail, result: FilterResult, started: float
) -> bytes:
    """The answer to PROCESS, once the message is held."""
    decision, config = result.overall, gateway.config
    try:
        notice = await asyncio.to_thread(replace_with_notice, config, gateway.setup.spool, mail, decision)
    except OSError as error:
        gateway.record(mail, result, [Outcome("deferred", f"quarantine: {error}")], started)
        raise RefusalError(EX_TEMPFAIL, "Cannot store the message, try again later") from None
    gateway.record(mail, result, [Outcome("quarantined", summary(decision))], started)
    return with_text(decision, preamble + notice)


def _read_mail(gateway: Gateway, request: Request, data: bytes) -> tuple[bytes, Mail]:
    """What stands in front of the message, and the message."""
    if not (from_exim := split_envelope(request, data)):
        preamble, raw = split_preamble(data)
        return preamble, _mail(request, raw)
    envelope, raw = from_exim
    # An ACL that names a person asks for their verdict. Most name an account, such as nobody.
    if not request.user.startswith(USER_MARK) and "@" in gateway.config.people.person(request.user):
        envelope.recipients = (request.user,)
    return b"", Mail(envelope, raw)


def _mail(request: Request, raw: bytes) -> Mail:
    # Only a report tells the client of an action, which is then the client's to take.
    acts = request.verb.startswith("REPORT")
    recipients = (request.user,) if request.user else ()
    envelope = Envelope(
        "spamd",
        recipients=recipients,
        can_reject=acts,
        can_hold=acts,
        can_defer_spam=request.verb not in ("CHECK", "SYMBOLS"),
        can_replace=request.verb == "PROCESS",
        can_learn=True,
    )
    return Mail(envelope, raw)
