"""A message as the mail server passes it, and the requests that edit the server's copy."""

from collections import Counter

from mailguard.authentication.signed_message import BodyHasher
from mailguard.authentication.signing.signer import Body, Signer
from mailguard.core.envelope import Envelope
from mailguard.delivery.reply import Reply
from mailguard.filter.gateway import Gateway, Mail
from mailguard.filter.signing import may_be_own
from mailguard.message.headers import authresults
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import PASS_HEADER, reserved_headers
from mailguard.server.frontends.buffers import MessageBuffer
from mailguard.server.frontends.milter import wire

# Postfix reads through all the headers for each one that it deletes.
MAX_FORGED_HEADERS = 1000
_TOO_MANY_FORGED = Reply(552, f"5.3.4 The limit for spam verdict headers is {MAX_FORGED_HEADERS}")


class Draft:
    def __init__(
        self, gateway: Gateway, envelope: Envelope, leading_space: bool, may_change_body: bool = False
    ) -> None:
        self.mail = Mail(envelope)
        self.recipients: list[str] = []
        self.mail_arguments = b""
        self.rcpt_arguments: list[bytes] = []
        """The arguments as the server sent them, for the envelope of a message that is held."""
        self.mailers: dict[int, bytes] = {}
        """By a recipient's place, the transport by which the server will deliver to them."""
        config = gateway.config
        self.is_scored = (
            not envelope.login or config.server.milter_score_authenticated or config.judges_outgoing
        )
        self.buffer = MessageBuffer(gateway)
        self.observes = gateway.config.filter.observes
        self.reserved = reserved_headers(self.observes)
        self._gateway = gateway
        self._leading_space = leading_space
        self._forged: Counter[bytes] = Counter()
        self._results: list[bytes] = []
        self._subject: tuple[bytes, bytes] | None = None
        self._in_body = False
        self._may_change_body = may_change_body
        # A body that may be signed is hashed as it comes, so that none is too large for that.
        self._hasher = BodyHasher() if may_be_own(envelope, config) else None
        self.may_be_signed = bool(self._hasher or config.signing.seal)
        self._unscored_body = MessageBuffer(gateway) if self._hasher and not self.is_scored else None

    def release(self) -> None:
        self.buffer.release()
        if self._unscored_body:
            self._unscored_body.release()

    @property
    def refusal(self) -> Reply | None:
        is_over = max(self._forged.total(), len(self._results)) > MAX_FORGED_HEADERS
        return _TOO_MANY_FORGED if is_over else self.buffer.refusal

    @property
    def has_pass(self) -> bool:
        return PASS_HEADER in self._forged

    def add_recipient(self, address: str) -> None:
        self.recipients.append(address)
        self.is_scored = self.is_scored or self._gateway.must_judge(self.mail.envelope.login, [address])

    def add_header(self, name: bytes, value: bytes) -> None:
        plain_name = name.rstrip(b" \t").lower()
        if plain_name in self.reserved:
            self._forged[plain_name] += 1
        elif plain_name == authresults.NAME:
            if len(self._results) <= MAX_FORGED_HEADERS and not self.buffer.refusal:
                self._results.append(value)
        elif plain_name == b"subject" and not self._subject:
            self._subject = name, value
        if b"\n" in value:
            value = value.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        self.buffer.add(b"%b:%b%b\r\n" % (name, b"" if self._leading_space else b" ", value))

    def add_body(self, chunk: bytes) -> None:
        if not self._in_body:
            self._in_body = True
            self.buffer.add(b"\r\n")
        if self.is_scored:
            self.buffer.add(chunk)
        elif self._unscored_body:
            self._unscored_body.add(chunk)
        if self._hasher:
            self._hasher.add(chunk)

    def bulk(self) -> bytes:
        """The most that is kept of the message, which says how long the work on it may take."""
        unscored = self._unscored_body.message() if self._unscored_body else b""
        return max(self.mail.raw, unscored, key=len)

    def _body_to_sign(self, header: Header) -> Body | None:
        if not self._hasher:
            return None
        digest, kept = self._hasher.finish(), self.buffer if self.is_scored else self._unscored_body
        if not kept or kept.refusal or not self._may_change_body:
            return Body(digest)
        return Body.to_sign(kept.message(), header.body_start if self.is_scored else 0, digest)

    def requests(self, edits: HeaderEdits, signer: Signer | None = None) -> bytes:
        """The packets that have the server make these edits. It knows a field by its name and number."""
        if signer:
            edits = signer.signed(edits, None if signer.arc_results else self._body_to_sign(edits.header))
        space = b" " if self._leading_space else b""
        removed = [(name, place) for name in edits.removed for place in range(self._forged[name])]
        removed += [(authresults.NAME, place) for place in edits.results.forged(self._results)]
        # Last first, as servers differ on whether a deleted header keeps its number.
        packets = [wire.change_header(name.title(), place + 1, b"") for name, place in reversed(removed)]
        if edits.subject_prefix and self._subject:
            name, text = self._subject
            packets.append(wire.change_header(name, 1, space + edits.subject_prefix + text.lstrip(b" \t")))
        # After the deletions, which would otherwise take our own headers.
        for added_name, value in reversed((*edits.signatures, *edits.added)):
            packets.append(wire.insert_header(added_name.encode(), space + value.encode()))
        if edits.body is not None:
            packets += wire.replace_body(edits.body)
        return b"".join(packets)
