"""Adds DKIM signatures (RFC 6376) or an ARC set (RFC 8617) to the edits of a message."""

import base64
import hashlib
import logging
import time
from typing import NamedTuple

from mailguard.authentication.arc import MAX_SETS, sets_in
from mailguard.authentication.signature import covered_fields
from mailguard.authentication.signed_message import SignedHeader, canonical_field, hash_body, parse_header
from mailguard.authentication.signing.key import SigningKey
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.lines import has_long_line, with_short_lines

log = logging.getLogger(__name__)

# A field is oversigned by naming it once more than it occurs, so that none can be added.
_ALWAYS_OVERSIGNED = (
    b"from reply-to to cc subject mime-version content-type content-transfer-encoding content-disposition"
).split()
# Where these are missing, a mail server or a mailing list adds them, and must not break the signature.
_OVERSIGNED_IF_PRESENT = (
    b"date message-id sender in-reply-to references list-id list-unsubscribe list-unsubscribe-post "
    b"list-post list-help list-subscribe list-owner list-archive disposition-notification-to autocrypt"
).split()
_COVERED = (*_ALWAYS_OVERSIGNED, *_OVERSIGNED_IF_PRESENT)
_MOST_OF_A_NAME = 10
# Stands for our Received header, below which an mbox line or a byte order mark is no longer passed over.
_TRACE = b"Received: \r\n"
_FOLD, _WIDTH = "\n\t", 72

_Field = tuple[str, str]


class Body(NamedTuple):
    digest: bytes
    replacement: bytes | None = None
    """What was hashed, if that is not the message's own body."""

    @classmethod
    def to_sign(cls, raw: bytes, start: int, digest: bytes = b"") -> "Body":
        """Folds the lines that are too long for SMTP, or the mail server would, after we have signed them."""
        if has_long_line(raw, start):
            folded = with_short_lines(raw, start)
            return cls(hash_body(folded, 0, relaxed=True).digest, folded)
        return cls(digest or hash_body(raw, start, relaxed=True).digest)


class Signer(NamedTuple):
    keys: tuple[SigningKey, ...]
    arc_results: str = ""
    """If set, the message is sealed with these Authentication-Results, and its chain so far has passed."""
    mail_id: str = ""

    def signed(self, edits: HeaderEdits, body: Body | None = None) -> HeaderEdits:
        """Adds the fields that sign the result of these edits, unless programs may differ on its header."""
        header = parse_header(edits.apply(_TRACE)[0])
        if not header or header.is_ambiguous:
            return self._unsigned(edits, "its header is malformed")
        if len(header.fields.get(b"from", ())) != 1:
            return self._unsigned(edits, "it needs exactly one From field")
        raw, start = edits.header.raw, edits.header.body_start
        if self.arc_results:
            body = body or Body(hash_body(raw, start, relaxed=True).digest)
            return edits._replace(signatures=self._arc_set(header, body))
        body = body or Body.to_sign(raw, start)
        names = _present(header, _COVERED, oversigns=True)
        signatures = self._message_signatures("DKIM-Signature", "v=1", header, names, body)
        return edits._replace(signatures=signatures, body=body.replacement)

    def _unsigned(self, edits: HeaderEdits, cause: str) -> HeaderEdits:
        level, deed = (logging.INFO, "sealed") if self.arc_results else (logging.WARNING, "signed")
        log.log(level, "id=%s is not %s: %s", self.mail_id, deed, cause)
        return edits

    def _message_signatures(
        self, name: str, first_tag: str, header: SignedHeader, names: list[bytes], body: Body
    ) -> list[_Field]:
        listed = f":{_FOLD}".join([b":".join(names[at : at + 5]).decode() for at in range(0, len(names), 5)])
        last_tags = f"h={listed};{_FOLD}bh={base64.b64encode(body.digest).decode()};{_FOLD}b="
        covered, signatures = covered_fields(header, names, relaxed=True), []
        for key in self.keys:
            field = name, f"{first_tag}; c=relaxed/relaxed; {_key_tags(key)};{_FOLD}{last_tags}"
            digest = hashlib.sha256(covered + canonical_field(_whole(field), relaxed=True)).digest()
            signatures.append(_completed(field, key, digest))
        return signatures

    def _arc_set(self, header: SignedHeader, body: Body) -> list[_Field]:
        [key], chain = self.keys, sets_in(header)
        if len(chain) >= MAX_SETS:
            return []
        instance, status = f"i={len(chain) + 1}", "pass" if chain else "none"
        results = "ARC-Authentication-Results", f"{instance}; {self.arc_results}"
        names = _present(header, (*_COVERED, b"dkim-signature"), oversigns=False)
        [signature] = self._message_signatures("ARC-Message-Signature", instance, header, names, body)
        seal = "ARC-Seal", f"{instance}; cv={status}; {_key_tags(key)};{_FOLD}b="
        sealed = [*(field for fields in chain for field in fields), *map(_whole, (results, signature, seal))]
        digest = hashlib.sha256(
            b"\r\n".join(canonical_field(field, relaxed=True) for field in sealed)
        ).digest()
        return [_completed(seal, key, digest), signature, results]


def _present(header: SignedHeader, covered: tuple[bytes, ...], oversigns: bool) -> list[bytes]:
    """The names for h=. A field with a line that the mail server will cut is left out, unless it is From."""
    names = []
    for name in covered:
        if fields := header.fields.get(name):
            if name == b"from" or (len(fields) <= _MOST_OF_A_NAME and not any(map(has_long_line, fields))):
                names += [name] * (len(fields) + oversigns)
        elif oversigns and name in _ALWAYS_OVERSIGNED:
            names.append(name)
    return names


def _key_tags(key: SigningKey) -> str:
    return f"a={key.key_type}-sha256;{_FOLD}d={key.domain}; s={key.selector}; t={int(time.time())}"


def _whole(field: _Field) -> bytes:
    return ": ".join(field).encode()


def _completed(field: _Field, key: SigningKey, digest: bytes) -> _Field:
    """`field` ends in an empty b= tag."""
    value = base64.b64encode(key.sign(digest)).decode()
    return field[0], field[1] + _FOLD.join([value[at : at + _WIDTH] for at in range(0, len(value), _WIDTH)])
