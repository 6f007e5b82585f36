"""Chooses the header fields that count as evidence, and the part of each that does."""

import re

from mailguard.core.memo import Memo
from mailguard.message.features.unicode import bare_words, plain_text
from mailguard.message.grammar import either
from mailguard.message.headers.fields import OVERFLOW, Field, decode_field
from mailguard.message.headers.subject import without_tag
from mailguard.message.mime.charsets import ESCAPE

BODY = b"body"
FIELD_BYTES = 600
MAX_SCORED_FIELDS = 100
MAX_HOPS = 2
"""Received headers further down were written on the sender's side, and say whatever the sender likes."""

Passage = tuple[bytes, bytes]
"""Where some text stood (a header's name, or one of OWN_PLACES), and that text in UTF-8."""

OWN_PLACES = (BODY, *b"url file html hidden part odd".split())
RESULT_PREFIX = b"auth-"
"""Of the places that hold what a check found. These give no tokens, and no header can pose as one."""
PRESUMED = RESULT_PREFIX + b"presumed"
"""The place that marks a presumed lesson, so that the snapshot can count those. No message has it."""
FILE_HASHES = RESULT_PREFIX + b"files"
"""The place by which copies of a campaign are known to carry the same files."""

# Mail in a mailbox has these and mail at the door does not: learning them looks accurate and is useless.
_DELIVERY_FIELDS = (
    rb"(?:x-original-)?date|return-path|delivered-to|envelope-to|delivery-date|bcc|resent-bcc"
    rb"|x-original-to|x-envelope-(?:to|from)|x-delivered-to|original-recipient"
    rb"|x-(?:resolved|apparently|rcpt)-to|x-mail-from|x-received|x-originatororg"
)
_MAILBOX_FIELDS = (
    rb"status|content-length|lines|x-status|x-keywords|x-uidl?|x-label|x-account-key|x-tuid|x-from-line"
)
_FILTER_FIELDS = rb"x-bogosity|x-ham-report"
# Signatures, keys and the results of checking them. Old mail has none, and relays add their own.
_AUTHENTICATION = re.compile(
    rb"(?:^|-)(?:spf|dkim|dmarc|arc|bimi|signature|autocrypt|auth(?:entication)?-results?)(?:-|$)"
)
# Programs that write a whole family of fields, named X-Program-Something.
_FILTERS = (
    rb"mailguard|dspam|crm114|amavis|forefront|eop|proofpoint|ironport|ipas"
    rb"|mimecast|barracuda|asg-|cmae|cnfs|cm-|ctch|vade|vr-|ovh-tracer|tm-?as|tm-|imss|sophos|sasi|lased|pmx"
    rb"|perlmx|brightmail|fe-|feas|klms|ksmg|kse-|drweb|eset|clam|assp|bogo|pyzor|razor|dcc|sa-exim|halon"
    rb"|mailcontrol|canit|declude|ui-(?:in|out|loop)|gmx-|me-vs|icl-|clx-|mdav|hornet|securemail"
)
# A filter that we have never heard of still says in the field's name what the field is about.
_VERDICT_WORDS = (
    rb"spam|virus|phish|malware|junk|bayes|filter|scan|score|verdict|threat|quarantin|reputation|dnsbl"
    rb"|(?:white|black|gr[ae]y|block|allow)list|(?<![a-z])(?:rbl|scl|bcl|av|ham|uce)(?![a-z])"
)
# Or else in its value, as in "Yes, score=7.1" and "clean".
_VERDICT_LABEL = rb"\b(?:score|hits|verdict|spam[a-z]{0,12}|scl|bcl)\s?="
_VERDICT = rb"(?:not? ?|probabl[ey] )?(?:spam|ham|clean|junk|infected)"
_BARE_VERDICT = re.compile(rb"(?i)\s*+%b\s*+(?:$|[,;(])" % _VERDICT)
_MAIL_PROGRAMS = rb"mozilla|imap|evolution|sieve|kmail|getmail|fetchmail"
# These write the same fields into the mail that they store as into the mail that they send.
_MAILBOX_HOSTS = rb"ms-|microsoft-|gm-|gmail|google-"
_WHOLE_NAME = either(_DELIVERY_FIELDS, _MAILBOX_FIELDS, _FILTER_FIELDS) + b"$"
_ADDED_AFTER_ARRIVAL = re.compile(
    either(_WHOLE_NAME, b"x-" + either(_FILTERS, _MAIL_PROGRAMS, _MAILBOX_HOSTS))
)
# These say again what List-Id, In-Reply-To and Content-Type do, which would count many times over.
_REDUNDANT = re.compile(
    rb"(?:list-(?:help|post|subscribe|archive|owner)|errors-to|x-beenthere|x-mailman-version|references|mime-version)$"
)
# The last hops, inside one host: re-injection, local delivery, fetching from a mailbox, and ourselves.
_IPV4_LOOPBACK, _IPV6_LOOPBACK = rb"127\.[\d.]+", rb"(?:IPv6:)?::1"
_LOOPBACK = re.compile(rb"\[%b\]" % either(_IPV4_LOOPBACK, _IPV6_LOOPBACK))
# A relay inside the site, such as a gateway that older lessons did not come through.
_PRIVATE_IPV4 = either(rb"10", rb"192\.168", rb"172\.(?:1[6-9]|2\d|3[01])") + rb"\.[\d.]+"
_FROM_INSIDE = re.compile(rb"\s*+from \S++\s++\((?:\S+ )?\[?%b[\])]" % _PRIVATE_IPV4)
_BY_MAILGUARD = rb"(?<=\(mailguard\) with )"
_LOCAL_DELIVERY = re.compile(b"with " + either(b"LMTP", b"IMAP", b"POP3", _BY_MAILGUARD))
# Only the client's names and address tell of the sender. The rest is the receiving server's own wording.
_AFTER_CLIENT = either(rb"by\s", rb"\((?:using|version=|No client|Client|Authenticated)")
_CLIENT = re.compile(rb"(?s)\s*+from\s(.*?)(?:\s%b|;|$)" % _AFTER_CLIENT)
_HOST = re.compile(rb"(?<![\w-])[\w-]++(?:[.:]++[\w-]++)++")
# Hashes and codes differ in every message, and would fill the store with tokens never seen again.
# They are a long run of base64, and the runs that it is folded into, short of a host or an address.
_BASE64 = rb"[\w+/=-]"
_LONG_RUN = rb"(?<!%b)%b{40,}+" % (_BASE64, _BASE64)
_FURTHER_RUN = rb"\s++%b++(?![.@])" % _BASE64
_BLOB = _LONG_RUN + b"(?:%b)*" % _FURTHER_RUN
_SHAPES = bytes(code > 32 and code not in b'.,;:@<>"' for code in range(256))
_BLOB_SHAPE = b"\1" * 40
_LONG_BYTES = 150
_READ_BYTES = 8192
# Looking for one byte by its number is many times quicker than looking for bytes.
_QUESTION_MARK, _EQUALS = b"?="

_ORDINARY, _IGNORED, _RECEIVED, _SUBJECT, _EXTENSION = range(5)


def _kind_of(name: bytes) -> int:
    if name in OWN_PLACES or name.startswith(RESULT_PREFIX):
        return _IGNORED
    if _ADDED_AFTER_ARRIVAL.match(name) or _REDUNDANT.match(name) or re.search(_VERDICT_WORDS, name):
        return _IGNORED
    if _AUTHENTICATION.search(name):
        return _IGNORED
    if name.startswith(b"x-"):
        return _EXTENSION
    return {b"received": _RECEIVED, b"subject": _SUBJECT}.get(name, _ORDINARY)


def _holds_verdict(value: bytes) -> bool:
    return bool(
        _BARE_VERDICT.match(value) or (_EQUALS in value and re.search(_VERDICT_LABEL, value[:100].lower()))
    )


_KINDS, _HOLDS_VERDICT = Memo(_kind_of), Memo(_holds_verdict)
IS_EVIDENCE = Memo(lambda place: place in (*OWN_PLACES, PRESUMED) or _kind_of(place) != _IGNORED)
"""Whether a place gives tokens. What only some lessons can have would count for whichever class those are."""


def header_passages(fields: list[Field], subject_tag: str, charset: bytes) -> list[Passage]:
    """`charset` is the body's, which is the best guess for raw 8-bit text in a header."""
    passages: list[Passage] = []
    hops = 0
    for name, value in fields:
        if not (kind := _KINDS[name]) or (kind == _EXTENSION and not _HOLDS_VERDICT[value]):
            if _QUESTION_MARK in value or not value.isascii():
                value = plain_text(decode_field(value[:_READ_BYTES], charset))[:FIELD_BYTES]
            if len(value) > _LONG_BYTES:
                value = _without_blobs(value[:FIELD_BYTES])
            passages.append((name, value))
        elif kind == _RECEIVED:
            if hops < MAX_HOPS and (hops or _is_from_outside(value)):
                if not hops:
                    # Extensions above the hop by which the message arrived are the receiving side's.
                    passages = [passage for passage in passages if not passage[0].startswith(b"x-")]
                hops += 1
                if client := _CLIENT.match(value, 0, FIELD_BYTES):
                    passages.append((name, b" ".join(_HOST.findall(client[1]))))
        elif kind == _SUBJECT:
            value = _subject_text(without_tag(value, subject_tag), subject_tag, charset)
            # A subject's words are also ordinary words, with all that bodies have taught about them.
            passages += (name, value), (BODY, value)
    if len(passages) > MAX_SCORED_FIELDS:
        passages.sort(key=lambda passage: passage[0] not in (BODY, b"subject", b"from", OVERFLOW))
        del passages[MAX_SCORED_FIELDS:]
    return passages


def _is_from_outside(received: bytes) -> bool:
    if _LOOPBACK.search(received) or not received.lstrip().startswith(b"from"):
        return False
    return not (_LOCAL_DELIVERY.search(received) or _FROM_INSIDE.match(received))


def _without_blobs(value: bytes) -> bytes:
    return re.sub(_BLOB, b" ", value) if _BLOB_SHAPE in value.translate(_SHAPES) else value


def _subject_text(value: bytes, subject_tag: str, charset: bytes) -> bytes:
    if _QUESTION_MARK in value or ESCAPE in value or not value.isascii():
        value = plain_text(without_tag(decode_field(value[:_READ_BYTES], charset), subject_tag))
        if not value.isascii():
            value += b" " + bare_words(value)
    return value if len(value) <= FIELD_BYTES else b" ".join(value.split())[:FIELD_BYTES]
