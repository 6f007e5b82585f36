"""What each milter command means, and what it is answered."""

import asyncio
import contextlib
import logging
import time

from msgspec.structs import replace

from mailguard.authentication.signing.signer import Signer
from mailguard.authentication.signing.signers import SigningError
from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import Cutoffs, Envelope
from mailguard.core.verdict import Decision, Outcome, Status
from mailguard.delivery.passes import purpose_of_pass
from mailguard.filter.acting import cannot_sign, outcome_of, refusal
from mailguard.filter.copies import as_delivered, copies_to_deliver, mildest
from mailguard.filter.engine import FilterResult
from mailguard.filter.gateway import Gateway, Stage
from mailguard.filter.header_edits import header_edits
from mailguard.filter.signing import signer_of
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.marking import PASS_HEADER
from mailguard.server.frontends.milter import wire
from mailguard.server.frontends.milter.draft import Draft
from mailguard.server.frontends.milter.taking import hold_for, recipient_removals, send_copy
from mailguard.server.frontends.paths import mailbox_in

log = logging.getLogger(__name__)

_NEEDED_ACTIONS = wire.MAY_ADD_HEADERS | wire.MAY_CHANGE_HEADERS
_WANTED_OPTIONS = sum(wire.NO_REPLY.values()) | wire.LEADING_SPACE
_ADDRESS_BYTES, _ARGUMENT_BYTES = 2048, 8192
_FAULT = "451 4.3.0 Internal error, try again later"


class Session:
    """One connection from a mail server, which may carry many clients and many messages."""

    def __init__(self, gateway: Gateway) -> None:
        self.negotiated = False
        self._gateway = gateway
        self._actions = self._options = 0
        self._client = self._helo = self._login = self._queue_id = ""
        self._draft: Draft | None = None

    @property
    def in_transaction(self) -> bool:
        return self._draft is not None

    def reset(self) -> None:
        """Forget the message under way."""
        if self._draft:
            self._draft.release()
            self._gateway.abandon(self._draft.mail)
        self._draft, self._login, self._queue_id = None, "", ""

    def obey(self, command: bytes, data: bytes) -> bytes:
        """The answer, if one is due, to any command but the end of a message."""
        if command == wire.NEGOTIATE:
            return self._negotiate(data)
        if not self.negotiated:
            raise wire.ProtocolError("the first packet must negotiate options")
        match command:
            case wire.HEADER:
                name, _, value = data.partition(b"\0")
                self._message().add_header(name, value.removesuffix(b"\0"))
            case wire.BODY:
                self._message().add_body(data)
            case wire.MACROS:
                self._note_macros(data)
                return b""
            case wire.MAIL:
                login = self._login
                self.reset()
                self._draft = self._new_draft(_address(data), login)
                self._draft.mail_arguments = data[:_ARGUMENT_BYTES]
                if self._draft.is_scored:
                    self._gateway.reach(self._draft.mail, Stage.SENDER)
            case wire.RECIPIENT:
                draft = self._message()
                if len(draft.recipients) >= self._gateway.config.limits.recipients:
                    return wire.reply("452 4.5.3 Too many recipients")
                draft.add_recipient(_address(data))
                draft.rcpt_arguments.append(data[:_ARGUMENT_BYTES])
            case wire.CONNECT:
                self.reset()
                self._client, self._helo = _client_address(data), ""
            case wire.HELO:
                self._helo = _text(data.partition(b"\0")[0])
            case wire.ABORT | wire.NEXT_CLIENT:
                self.reset()
                return b""
            case wire.DATA | wire.END_OF_HEADERS | wire.UNKNOWN:
                pass
            case _:
                raise wire.ProtocolError(f"unknown command {command[0]}")
        return b"" if self._options & wire.NO_REPLY.get(command, 0) else wire.CONTINUE

    async def finish(self, last_chunk: bytes) -> bytes:
        """The edits to the message, and then what is to become of it."""
        if not self.negotiated:
            raise wire.ProtocolError("the first packet must negotiate options")
        gateway, draft, started = self._gateway, self._message(), time.monotonic()
        draft.add_body(last_chunk)
        mail, envelope = draft.mail, draft.mail.envelope
        mail.raw = draft.buffer.message()
        envelope.recipients, envelope.queue_id = tuple(draft.recipients), self._queue_id
        told = f"accepted as {self._queue_id}" if self._queue_id else "accepted"
        envelope.can_hold = bool(draft.mail_arguments and draft.recipients)
        result, outcomes = None, list[Outcome]()
        status: Status
        try:
            if draft.refusal and draft.observes:
                # Of a message that was too large to keep, the header may be cut short too.
                is_whole = mail.header.end < len(mail.raw)
                status, answer = "passed", await self._accept_unmarked(draft, ()) if is_whole else wire.ACCEPT
            elif past_limit := draft.refusal:
                status, told = outcome_of(past_limit)
                answer = wire.reply(told)
            elif not draft.is_scored:
                status, answer = "passed", await self._accept_unmarked(draft, draft.reserved)
            elif draft.has_pass and await self._is_our_copy(draft):
                status, answer = "passed", await self._accept_unmarked(draft, (PASS_HEADER,))
            else:
                result = await gateway.judge(mail)
                if reply := refusal(mail, result.overall):
                    (status, told), answer = outcome_of(reply), wire.reply(str(reply))
                else:
                    status = "passed"
                    outcomes, answer = await self._accept(draft, result, Outcome(status, told))
        except SigningError as error:
            deferral = cannot_sign(error)
            (status, told), answer = outcome_of(deferral), wire.reply(deferral.wire())
        except Exception:
            log.exception("id=%s met a fault in the milter", envelope.id)
            status, told, answer = "deferred", _FAULT, wire.reply(_FAULT)
        finally:
            self.reset()
        gateway.record(mail, result, outcomes or [Outcome(status, told)], started)
        return answer

    async def _is_our_copy(self, draft: Draft) -> bool:
        config, mail = self._gateway.config, draft.mail
        return await self._gateway.work_on(
            mail.raw, lambda: purpose_of_pass(config, mail.header, mail.envelope) == "copy"
        )

    async def _accept_unmarked(self, draft: Draft, removed: tuple[bytes, ...]) -> bytes:
        def requests() -> bytes:
            return draft.requests(HeaderEdits(draft.mail.header, removed=removed), self._signer(draft))

        return await self._gateway.work_on(draft.bulk(), requests) + wire.ACCEPT

    def _signer(self, draft: Draft) -> Signer | None:
        gateway = self._gateway
        return signer_of(draft.mail, gateway.config, gateway.setup.keyring) if draft.may_be_signed else None

    async def _accept(
        self, draft: Draft, result: FilterResult, passed: Outcome
    ) -> tuple[list[Outcome], bytes]:
        # Holding or copying mends the line ends of `draft.mail`, but the server's message keeps its own.
        gateway, as_received = self._gateway, replace(draft.mail)
        decisions = list(map(result.for_recipient, draft.recipients))
        taken: dict[int, Outcome] = {}
        # The keys come first: a deferral after holding or copying would have that done twice.
        signer = None
        if draft.may_be_signed:
            signer = await gateway.work_on(draft.mail.raw, lambda: self._signer(draft))
        if held := {at: decision for at, decision in enumerate(decisions) if decision.action == "quarantine"}:
            reply = await hold_for(gateway, draft, held)
            if not reply.accepted or len(held) == len(decisions):
                return [outcome_of(reply)], wire.DISCARD if reply.accepted else wire.reply(reply.wire())
            taken = dict.fromkeys(held, outcome_of(reply))
        marks, copied = await self._send_copies(draft, result, decisions, signer)
        taken |= copied
        requests = await gateway.work_on(
            as_received.raw, lambda: draft.requests(header_edits(as_received, marks, gateway.config), signer)
        )
        outcomes = [taken.get(place, passed) for place in range(len(decisions))] if taken else [passed]
        return outcomes, requests + recipient_removals(draft, taken) + wire.ACCEPT

    async def _send_copies(
        self, draft: Draft, result: FilterResult, decisions: list[Decision], signer: Signer | None
    ) -> tuple[Decision, dict[int, Outcome]]:
        """How to mark the mail server's own message, and who got a copy in its place."""
        copies, shared = copies_to_deliver(decisions, result.shared), result.shared or result.overall
        if len(copies) < 2:
            return copies[0].decision if copies else result.overall, {}
        original = next((copy for copy in copies if copy.decision.verdict == shared.verdict), copies[0])
        others = [copy for copy in copies if copy is not original]
        copied: dict[int, Outcome] = {}
        for replies in await asyncio.gather(
            *[send_copy(self._gateway, draft, copy, signer) for copy in others]
        ):
            copied |= {place: outcome_of(reply) for place, reply in replies.items()}
        if not (left := [place for copy in others for place in copy.places if place not in copied]):
            return original.decision, copied
        marks = as_delivered(shared)
        result.by_recipient |= {draft.recipients[place]: marks for place in (*original.places, *left)}
        result.overall = mildest(result.by_recipient.values())
        return marks, copied

    def _negotiate(self, data: bytes) -> bytes:
        if len(data) < wire.OPTIONS.size:
            raise wire.ProtocolError("the options are cut short")
        version, actions, options = wire.OPTIONS.unpack_from(data)
        if version < wire.OLDEST_VERSION:
            raise wire.ProtocolError(f"version {version} is too old; use {wire.VERSION}")
        if actions & _NEEDED_ACTIONS != _NEEDED_ACTIONS:
            raise wire.ProtocolError("the server must let a milter add and change headers")
        self.reset()
        self.negotiated = True
        for_signing = wire.MAY_CHANGE_BODY if self._gateway.config.signing.domains else 0
        self._actions = actions & (_NEEDED_ACTIONS | wire.MAY_DELETE_RECIPIENTS | for_signing)
        self._options = options & _WANTED_OPTIONS
        agreed = wire.OPTIONS.pack(min(version, wire.VERSION), self._actions, self._options)
        return wire.packet(wire.NEGOTIATE, agreed)

    def _note_macros(self, data: bytes) -> None:
        words = data[1:].split(b"\0")
        macros = {name.strip(b"{}"): value for name, value in zip(words[::2], words[1::2], strict=False)}
        if data.startswith(wire.MAIL):
            self._login = _text(macros.get(b"auth_authen", b""))
        elif data.startswith(wire.RECIPIENT) and self._draft:
            self._draft.mailers[len(self._draft.recipients)] = macros.get(b"rcpt_mailer", b"")
        self._queue_id = _text(macros.get(b"i", b"")) or self._queue_id

    def _message(self) -> Draft:
        self._draft = self._draft or self._new_draft(None, "")
        return self._draft

    def _new_draft(self, sender: str | None, login: str) -> Draft:
        server = self._gateway.config.server
        cutoffs: Cutoffs = "hold-spam" if server.milter_quarantine_spam else "usual"
        envelope = Envelope(
            "milter",
            self._client,
            self._helo,
            login,
            sender,
            in_transaction=True,
            sees_connection=True,
            tells_origin=True,
            can_learn=True,
            can_sign=True,
            can_drop_recipients=bool(self._actions & wire.MAY_DELETE_RECIPIENTS),
            marks_logins=server.milter_score_authenticated,
            cutoffs="off" if login and not server.milter_score_authenticated else cutoffs,
        )
        leading_space, may_change_body = (
            self._options & wire.LEADING_SPACE,
            self._actions & wire.MAY_CHANGE_BODY,
        )
        return Draft(self._gateway, envelope, bool(leading_space), bool(may_change_body))


def _text(data: bytes) -> str:
    return data[:_ADDRESS_BYTES].decode(errors="replace")


def _address(data: bytes) -> str:
    """The first argument of MAIL or RCPT. Its ESMTP parameters follow."""
    return mailbox_in(_text(data.partition(b"\0")[0].strip().removeprefix(b"<").removesuffix(b">")))


def _client_address(data: bytes) -> str:
    """After the host's name come a letter for the address family, a port of two bytes and the address."""
    after_name = data.partition(b"\0")[2]
    with contextlib.suppress(ValueError):
        return str(parse_ip(_text(after_name[3:].partition(b"\0")[0])))
    return ""
