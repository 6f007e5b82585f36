"""The arguments of MAIL, RCPT and XFORWARD, and whom an untrusted client may write to.

An address loses at most a name around it: the next hop gets the very bytes that were checked here.
"""

import re
from collections.abc import Iterable, Mapping, Set

from mailguard.core.addresses import parse_ip
from mailguard.delivery.relay import KNOWN_PARAMETERS
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address
from mailguard.server.frontends.paths import path_in, split_words

XFORWARD_NAMES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_OTHER_SPACE = re.compile(r"[\t\v\f\r]")
_KEYWORD = re.compile(r"(FROM|TO):", re.IGNORECASE | re.ASCII)
_PARAMETER = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*+(?:=[^ ]++)?")
# RFC 5321's atext without % and !, by which servers route mail onwards. Quoting hides nothing from them.
_PLAIN = rb"A-Za-z0-9#$&'*+/=?^_`{|}~.\x80-\xff-"
_UNROUTED_MAILBOX = re.compile(rb'(?:[%b]+|"[ %b]+")@([^@]+)' % (_PLAIN, _PLAIN))
_XTEXT_ESCAPE = re.compile(r"\+([0-9A-F]{2})")
_XFORWARD_VALUE = re.compile(r"[!-~]{1,255}")


def parse_address(keyword: str, argument: str | None, trusted: bool) -> Address | Reply:
    """The address in `FROM:<...>` or `TO:<...>`, or the reply that refuses it."""
    words = _words(keyword, argument or "")
    if not words or (keyword == "TO" and not words[0]):
        return Reply(501, f"5.5.4 Expected {keyword}:<address>, then any parameters")
    path, *parameters = words
    for parameter in parameters:
        name = parameter.partition("=")[0].upper()
        if (name not in KNOWN_PARAMETERS and not trusted) or parameter.upper() == "BODY=BINARYMIME":
            return Reply(555, f"5.5.4 Unsupported parameter {name[:40]}")
        if name == "SIZE" and not re.fullmatch("[0-9]{1,20}", parameter[5:]):
            return Reply(501, "5.5.4 SIZE must be a number")
    return Address(path, tuple(parameters))


def _words(keyword: str, argument: str) -> list[str] | None:
    """The path and then each parameter, or None if they are malformed."""
    text = _OTHER_SPACE.sub(" ", argument)
    start = _KEYWORD.match(text)
    if not start or start[1].upper() != keyword or _CONTROL.search(text):
        return None
    if not (words := split_words(text[start.end() :])):
        return None
    # We authenticate nobody, so we vouch for nobody (RFC 4954, section 5).
    parameters = [word for word in words[1:] if word.partition("=")[0].upper() != "AUTH"]
    return [path_in(words[0]), *parameters] if all(map(_PARAMETER.fullmatch, parameters)) else None


def declared_size(sender: Address) -> int:
    return next((int(word[5:]) for word in sender.parameters if word[:5].upper() == "SIZE="), 0)


def ask_for_notices(recipients: Iterable[Address]) -> bool:
    return any(word[:7].upper() == "NOTIFY=" for recipient in recipients for word in recipient.parameters)


def is_local(recipient: Address, local_domains: Set[bytes]) -> bool:
    """Whether the next hop can only take this for one of our own mailboxes."""
    # As bytes, since Unicode case rules turn some foreign letters into ASCII ones.
    path = recipient.path.encode(errors="surrogateescape").lower()
    if path == b"postmaster":
        return bool(local_domains)
    match = _UNROUTED_MAILBOX.fullmatch(path)
    return match is not None and match[1] in local_domains


def parse_xforward(argument: str | None) -> dict[str, str] | None:
    """The attributes, still in xtext, or None if one is malformed."""
    pairs = [word.partition("=") for word in (argument or "").split()]
    if all(name.upper() in XFORWARD_NAMES and _XFORWARD_VALUE.fullmatch(value) for name, _, value in pairs):
        return {name.upper(): value for name, _, value in pairs} or None
    return None


def forwarded_ip(attribute: str) -> str:
    """The IP address in an ADDR attribute; empty for `[UNAVAILABLE]` and the like."""
    try:
        return str(parse_ip(attribute))
    except ValueError:
        return ""


def forwarded_text(attributes: Mapping[str, str], name: str) -> str:
    """An attribute without its xtext escapes (RFC 3461); empty if the server does not know it."""
    if name not in attributes:
        return ""
    text = _XTEXT_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), attributes[name])
    return "" if text.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]") else text
