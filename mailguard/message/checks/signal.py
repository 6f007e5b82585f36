"""Signals: how a message is built, which padding and rewording do not change.

They are read from the message alone, so stored mail has the same ones as at the door. None decides anything.
The starter weighs them with the words, and rules can match them.
"""

import base64
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mailguard.core.addresses import domain_of, is_within, registered_domain
from mailguard.core.codes import CONTENT
from mailguard.core.free_mail import is_free_mail
from mailguard.core.verdict import CheckResult
from mailguard.message.headers.fields import decode_field
from mailguard.message.headers.senders import addressees, from_mailboxes, reply_address
from mailguard.message.parsed import ParsedMessage

if TYPE_CHECKING:
    from mailguard.message.links import Link

_FOUND = {name: CheckResult("signal", name) for name in CONTENT["signal"]}

_DOMAIN_OF_ADDRESS = re.compile(rb"@([a-z0-9-]+(?:\.[a-z0-9-]+)+)")
_FREE_HOSTING = re.compile(
    r"(?:^|\.)(?:(?:web|netlify|vercel|glitch|ondigitalocean)\.(?:app|me)|(?:pages|workers|r2)\.dev|dweb\.link"
    r"|(?:firebaseapp|appspot|herokuapp|weebly|wixsite|000webhostapp|blogspot|myftpupload|backblazeb2)\.com"
    r"|(?:firebase)?storage\.googleapis\.com|(?:web|blob)\.core\.windows\.net|appdomain\.cloud|(?:ipfs|webflow)\.io"
    r"|duckdns\.org|\d+)$"
)
_TITLE = re.compile(
    r"(?i)\W*(?:mrs?|ms|miss|madam|sir|barr(?:ister)?|rev|sgt|capt|gen|engr|hon|sister)\b[. ]+\w"
)
_MESSAGE_ID = re.compile(rb"<[^@<>\s]+@([^@<>\s]+)>")
_CHEAP_DOMAIN = re.compile(
    r"\.(?:icu|xyz|top|club|site|online|buzz|cf|ga|ml|gq|tk|work|monster|cyou|cam|rest|pw|bar|sbs|cfd|click"
    r"|quest|bond|lol)$"
)
_OLD_MAILER = re.compile(rb"Outlook Express|Outlook(?:, Build| IMO| CWS)|The Bat! \(v[12]|Foxmail [4-6]")
_OLD_DATE = re.compile(rb" (?:199|200)\d ")
# The id is the time and 16 hex digits. Postfix's own are shorter, and end in a host's name.
_MASS_MAILERS_ID = re.compile(rb"\s*<\d{14}\.[0-9A-F]{16}@")
_WALLET = re.compile(rb"\b(?:bc1[a-z0-9]{30,70}|[13](?=\d*[g-z])[a-z1-9]{26,34})\b")
_QUOTATION = re.compile(rb"(?m)^(?:>|\*?from:)|wrote:")
_REPLY = re.compile(r"(?i)\s*(?:\[[^\]]{1,40}\]\s*)*re\s*:")
_LEAVING = re.compile(r"(?i)unsub|opt-?_?out|prefer|manage|remove")
_PARTIES = frozenset((b"from", b"to", b"cc"))
_USUAL_IN_A_FORM = ("reply-to-free-mail", "free-mail-in-text")
_READ_BYTES, _READ_LINKS = 8192, 50


def check(message: ParsedMessage) -> list[CheckResult]:
    """There are none without an author, as there is then nothing to compare with."""
    # One pass over the header, in place of one for the authors and one for the recipients.
    parties = [field for field in message.fields if field[0] in _PARTIES]
    if not (mailboxes := from_mailboxes(parties)):
        return []
    name, author = mailboxes[0][0], mailboxes[0][1].lower()
    recipients = [address.lower() for address in addressees(parties)[:20]]
    # A mailing list puts its own address in From or Reply-To, and its member's in the other.
    list_address = message.named.get(b"list-post", b"").lower().decode(errors="replace")
    signals = (
        *_in_header(message, name, author, recipients, list_address),
        *_in_body(message, author, recipients, list_address),
    )
    if _is_from_a_form(signals, author, recipients):
        return [_FOUND[signal] for signal in signals if signal not in _USUAL_IN_A_FORM]
    return [_FOUND[signal] for signal in signals]


def _is_from_a_form(signals: tuple[str, ...], author: str, recipients: list[str]) -> bool:
    """A site's contact form gives the enquirer's address, and is sent from that site or names it."""
    if "reply-to-free-mail" not in signals or "free-mail" in signals:
        return False
    is_own = any(_is_one_site(domain_of(author), domain_of(address)) for address in recipients[:1])
    return "recipients-domain" in signals or (is_own and "to-self" not in signals)


def _in_header(
    message: ParsedMessage, name: str, author: str, recipients: list[str], list_address: str
) -> Iterator[str]:
    named, domain = message.named, domain_of(author)
    subject = decode_field(named.get(b"subject", b"")[:1000]).decode(errors="replace")
    if not recipients:
        yield "no-recipient"
    elif recipients == [author] and author not in list_address:
        yield "to-self"
    if is_free_mail(domain):
        yield "free-mail"
    replies_to = reply_address(named) or author
    if replies_to != author and author not in list_address and replies_to not in (list_address, *recipients):
        if is_free_mail(domain_of(replies_to)):
            yield "reply-to-free-mail"
        elif replies_to not in list_address and not _is_one_site(domain_of(replies_to), domain):
            yield "reply-to-elsewhere"
    if _TITLE.match(name):
        yield "title-in-name"
    shown = f"{name} {subject}".lower()
    sites = [
        site
        for site in map(domain_of, recipients[:1])
        if not (is_free_mail(site) or _is_one_site(site, domain))
    ]
    if any(site in shown for site in sites):
        yield "recipients-domain"
    if _REPLY.match(subject) and b"in-reply-to" not in named and b"references" not in named:
        yield "false-reply"
    if len(words := subject.rpartition("]")[2]) >= 8 and words.isupper() and words.isascii():
        yield "capitals"
    if _OLD_MAILER.search(named.get(b"x-mailer", b"")) and not _OLD_DATE.search(named.get(b"date", b"")):
        yield "old-mailer"
    # The receiving server gives an id of its own to a message that has none.
    message_id = named.get(b"message-id", b"")
    made_at = (_MESSAGE_ID.search(message_id) or (b"", b""))[1].lower().decode(errors="replace")
    if not made_at or any(_is_one_site(made_at, site) for site in sites):
        yield "odd-message-id"
    if (made_at == domain and _MASS_MAILERS_ID.match(message_id)) or _is_described(named):
        yield "mass-mailer"
    if named.get(b"x-priority", b"").strip().startswith((b"1", b"2")):
        yield "high-priority"
    if _CHEAP_DOMAIN.search(domain):
        yield "cheap-domain"


def _is_described(named: dict[bytes, bytes]) -> bool:
    """Pegasus Mail writes this too, but gives its name."""
    return b"Mail message body" in named.get(b"content-description", b"") and b"x-mailer" not in named


def _in_body(message: ParsedMessage, author: str, recipients: list[str], list_address: str) -> Iterator[str]:
    domain = domain_of(author)
    text = b" ".join([text[:_READ_BYTES] for text in message.texts[:2]]).lower()
    if _gives_free_mail(text, message, (author, *recipients)):
        yield "free-mail-in-text"
    if (text.find(b"bitcoin") >= 0 or text.find(b"btc") >= 0) and _WALLET.search(text):
        yield "wallet"
    links = message.first_links(_READ_LINKS)
    hosts = {link.host for link in links if link.host}
    if not (foreign := {host for host in hosts if not _is_one_site(host, domain)}):
        return
    if recipients and _names(recipients[0], [link for link in links if link.host in foreign]):
        yield "address-in-link"
    if any(map(_FREE_HOSTING.search, foreign)):
        yield "free-hosting"
    # Anybody can write List-Post, so it excuses no more than a link to one's own domain would.
    if foreign == hosts and not (list_address and all(_is_the_lists(host, list_address) for host in hosts)):
        yield "links-elsewhere"


def _gives_free_mail(text: bytes, message: ParsedMessage, parties: tuple[str, ...]) -> bool:
    """What a reply quotes is left out, as it names other people."""
    if b"in-reply-to" in message.named and (quotation := _QUOTATION.search(text)):
        text = text[: max(text.rfind(b"\n\n", 0, quotation.start()), 0)]
    known = " ".join(parties).encode(errors="replace")
    return any(
        is_free_mail(found[1].decode()) and text[max(found.start() - 4, 0) : found.end()] not in known
        for found in _DOMAIN_OF_ADDRESS.finditer(text)
    )


def _names(address: str, links: list["Link"]) -> bool:
    """A false sign-in page fills in its form from the end of its link. One to unsubscribe has reason to."""
    encoded = base64.b64encode(address.encode(errors="replace")).decode().rstrip("=").lower()
    endings = tuple(start + form for start in "#=" for form in (address, encoded))
    return any(
        link.url.lower().replace("%40", "@").rstrip("=").endswith(endings)
        and not _LEAVING.search(link.url + link.text)
        for link in links
    )


def _is_the_lists(host: str, list_address: str) -> bool:
    return host in list_address or (_ending(host) in list_address and registered_domain(host) in list_address)


def _is_one_site(host: str, other: str) -> bool:
    return is_within(host, other) or (
        _ending(host) == _ending(other) and registered_domain(host) == registered_domain(other)
    )


def _ending(host: str) -> str:
    """A registered domain has these two labels, which often spares loading the list of public suffixes."""
    return ".".join(host.rstrip(".").split(".")[-2:])
