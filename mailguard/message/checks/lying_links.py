"""Links whose text shows one site, and that lead to another.

Honest mail does that too: it counts clicks, shortens links, and keeps old ones under new text. So the sign is
strong only where none of those explains it.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from mailguard.core.addresses import domain_of, registered_domain
from mailguard.core.free_mail import is_free_mail
from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult
from mailguard.message.click_tracking import (
    has_token,
    has_trackers_path,
    is_rewriting_service,
    looks_like_tracking,
)
from mailguard.message.headers.kinds import is_forward, is_mailing
from mailguard.message.headers.senders import addressees
from mailguard.message.html.page import Page
from mailguard.message.imitation.brands import shipped_brands
from mailguard.message.imitation.hosts import SERVICES
from mailguard.message.parsed import ParsedMessage
from mailguard.message.redirects import is_gateway

if TYPE_CHECKING:
    from mailguard.message.links import Link

_READ_LINKS, _READ_CHARACTERS, _ANCHOR_TAGS = 500, 1000, 12
_ANCHOR = frozenset((b"a", b"A"))
_MAY_BE_AN_ADDRESS = re.compile(rb"(?i)^[^\s@.]*+\.[^\s@]++$|[:;]/|www\.|&#0*46;|&#x0*2e;|&period;")
_SHOWN_HOST = re.compile(rb"(?:https?://)?([\w.-]++)(?:/|$)")
_TARGET_HOST = re.compile(rb"""(?:\s++(?!href)[a-z-]++="[^"]*+")*+\s++href="https?://([\w.-]++)[/"]""")
# Few messages need the rest, so they wait in the cache of the re module.
_NAME_AND_PATH = r"((?:[\w-]{1,63}\.){1,8}[^\W\d_][\w-]{1,23})(?![\w@-]|\.\w)(?::\d+)?([/?#]\S*)?"
_ADDRESS = rf"(?i)(?<![\w@./=-])(?:https?[:;]/+|(?=www\.)){_NAME_AND_PATH}"
_BARE_ADDRESS = rf"\W*{_NAME_AND_PATH}\W*"
# Files and programs are named like domains: setup.py, notes.md, Node.js.
_SITE_ENDING = (
    r"(?i)\.(?:com|net|org|gov|edu|info|biz|example|test|at|au|be|br|ca|ch|cn|co|cz|de|dk|es|eu|fi|fr|ie|io|it"
    r"|jp|kr|mx|nl|no|nz|pt|ru|se|tr|uk|us|za)$"
)
_SIGN_IN = (
    r"(?i)log[io]n|log-in|sign-?[io]n|verif|validat|passw|webmail|(?<![a-z])(?:o?auth|owa|sso)(?![a-z])|unlock"
    r"|anmeld|connexion|identifi|acces?so|inlog"
)
_STANDS_IN = (
    r"^(?:bit\.ly|t\.co|tinyurl\.com|ow\.ly|buff\.ly|goo\.gl|lnkd\.in|youtu\.be|amzn\.to|aka\.ms|fb\.me|wa\.me"
    r"|(?:www\.)?(?:x|twitter)\.com|doi\.org)$|proxy\.|\.oclc\.org$"
)
"""Shorteners, sites with two names, and libraries' proxies."""
_IP_ADDRESS, _PRIVATE_ADDRESS = r"[\d.]+|.*:.*", r"10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|127\.|f[cd]"
_SENDERS_FIELDS = (b"return-path", b"sender", b"list-unsubscribe")


class _Place(NamedTuple):
    host: str
    site: str
    """The registered domain."""
    path: str
    """All after the host, without a last slash."""

    @classmethod
    def of(cls, link: "Link") -> "_Place":
        path = "".join(link.url[:_READ_CHARACTERS].partition("//")[2].partition("/")[1:])
        return cls(link.host, registered_domain(link.host), path.rstrip("/"))

    @property
    def asks_to_sign_in(self) -> bool:
        return bool(re.search(_SIGN_IN, self.host + self.path[:60]))


class _Sending(NamedTuple):
    """What the header says of who sent the message, and how."""

    sites: set[str]
    """The author's, and those of whoever sent it for them."""
    recipient: str
    is_bulk: bool
    """It is a mailing, or the forward of what may be one."""

    @classmethod
    def of(cls, message: ParsedMessage) -> "_Sending":
        named = message.named
        # A discussion list passes on other people's links.
        is_discussion = b"list-post" in named
        fields = b" ".join([named.get(name, b"")[:_READ_CHARACTERS] for name in _SENDERS_FIELDS])
        hosts = [] if is_discussion else re.findall(r"(?:@|//)([\w.-]+)", fields.decode(errors="replace"))
        sites = {registered_domain(host.lower()) for host in (*map(domain_of, message.authors[:1]), *hosts)}
        return cls(
            {site for site in sites if not is_free_mail(site)},
            "".join(addressees(message.fields)[:1]).lower(),
            is_mailing(named) or is_forward(named),
        )

    def runs(self, place: _Place) -> bool:
        """Whether it is the sender's site, or their part of a service, as shop.mailer.example is."""
        labels = place.host.removesuffix(place.site).split(".")
        return any(
            site == place.site or (site.partition(".")[0] in labels and site not in place.host)
            for site in self.sites
        )


def check(message: ParsedMessage) -> list[CheckResult]:
    if not message.pages or not any(map(_may_show_another_site, message.pages)):
        return []
    found: list[CheckResult] = []
    sending = None
    for text, shown, hops in _mismatches(message):
        sending = sending or _Sending.of(message)
        if _is_tracked(shown, hops, sending):
            continue
        target = hops[0] if hops[-1].site == shown.site else hops[-1]
        if _is_lie(text, shown, hops, sending):
            return [sign("false-link", shown.host, target.host)]
        found = found or [sign("mismatched-link", shown.host, target.host)]
    return found


def _may_show_another_site(page: Page) -> bool:
    """Only for speed: whether some anchor's text may be an address, and not on the host that it leads to."""
    if not page.addresses:
        return False
    texts, names, rests = page.first_tags
    for start in [at for at, name in enumerate(names) if name in _ANCHOR]:
        within = names[start : start + _ANCHOR_TAGS]
        length = within.index(b"/a") if b"/a" in within else within.index(b"/A") if b"/A" in within else None
        text = b"".join(texts[start + 1 : start + 1 + (length or _ANCHOR_TAGS)]).strip()
        if _MAY_BE_AN_ADDRESS.search(text):
            shown, target = _SHOWN_HOST.match(text), _TARGET_HOST.match(rests[start])
            if not (shown and target and shown[1] == target[1]):
                return True
    return bool(page.unread)


def _mismatches(message: ParsedMessage) -> Iterator[tuple[str, _Place, list[_Place]]]:
    """Each link's text, the place that it shows, and the others on the way, less the security gateways."""
    from mailguard.message.links import link_to, wrapped_in

    wrapped: set[Link] = set()
    for link in message.first_links(_READ_LINKS):
        if not link.host or "." not in link.text or link in wrapped:
            continue
        text = link.text if link.text.isascii() else _as_seen(link.text)
        if not (address := _address_in(text)) or not (named := link_to("http://" + address)):
            continue
        wrapped.update(later := wrapped_in(link) or ())
        if named.host == link.host:
            continue
        shown = _Place.of(named)
        hops = [
            _Place.of(hop) for hop in (link, *later) if not is_gateway(hop.url.partition("//")[2].encode())
        ]
        if hops and hops[0].site != shown.site:
            yield text, shown, hops


def _as_seen(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")


def _address_in(text: str) -> str:
    """The host and path that a reader would take for the link's target."""
    if not (found := re.search(_ADDRESS, text)):
        found = re.fullmatch(_BARE_ADDRESS, text)
        if not found or not re.search(_SITE_ENDING, found[1]):
            return ""
    return found[1] + (found[2] or "")


def _is_tracked(shown: _Place, hops: list[_Place], sending: _Sending) -> bool:
    """Whether a mailing service or the sender's own click tracking stands in for the place shown."""
    if hops[-1].site == shown.site:
        # It says that it leads on to there, as any link may.
        first = hops[0]
        is_known = is_rewriting_service(first.host) or sending.runs(first) or first.site == "google.com"
        return (is_known or sending.is_bulk) and not _is_sign_in_page(first)
    target = hops[-1]
    if is_rewriting_service(target.host):
        return True
    if _is_sign_in_page(target):
        return False
    is_own = sending.runs(target)
    if looks_like_tracking(target.host, target.path):
        return is_own or sending.is_bulk or shown.site in sending.sites
    if is_own and has_trackers_path(target.path):
        return True
    if is_own and sending.is_bulk:
        return not shown.asks_to_sign_in or has_token(target.path)
    return has_token(target.path) and (is_own or sending.is_bulk) and not shown.asks_to_sign_in


def _is_sign_in_page(target: _Place) -> bool:
    """A tracker's parameters may name the page that it leads to, so they do not count."""
    return target._replace(path=re.split(r"\?|https?[:%]", target.path)[0]).asks_to_sign_in


def _is_lie(text: str, shown: _Place, hops: list[_Place], sending: _Sending) -> bool:
    """For a link that is not plainly tracked."""
    if hops[-1].site == shown.site:
        return _is_sign_in_page(hops[0]._replace(host=""))
    target = hops[-1]
    if re.fullmatch(_IP_ADDRESS, target.host):
        return not re.match(_PRIVATE_ADDRESS, target.host)
    if _may_be_one_firm(shown, target, sending):
        return False
    is_written_out = bool(shown.path or re.search(_ADDRESS, text))
    if _is_sign_in_page(target):
        # A registrar links the bare name of a customer's site to its own page for that site.
        return is_written_out or not sending.runs(target)
    if shown.site in sending.sites:
        # A signature may keep the link of a former site, and not every mailing service is known.
        is_explained = has_token(target.path) or sending.is_bulk or re.search(_STANDS_IN, target.host)
        is_home = not target.path or _brand_of(target) or shown.site.partition(".")[0] in target.site
        return not is_explained and (bool(shown.path) or not is_home)
    if shown.asks_to_sign_in:
        return True
    if looks_like_tracking(target.host, target.path) or re.search(_STANDS_IN, target.host):
        return False
    if has_trackers_path(target.path) and has_token(target.path):
        return False
    if sending.runs(target):
        return bool(shown.path) or (
            is_written_out and bool(_brand_of(shown)) and target.site in sending.sites
        )
    if sending.is_bulk:
        return shown.site in target.host
    if sending.recipient and sending.recipient in unquote(target.path).lower():
        return True
    if re.search(_ADDRESS, text):
        return True
    # A bare name may be a firm's, as Hotels.com is, or a program's, which is kept at a well-known forge.
    return not _brand_of(target) and (is_written_out or (text.islower() and bool(_brand_of(shown))))


def _may_be_one_firm(shown: _Place, target: _Place, sending: _Sending) -> bool:
    """The check of look-alike domains knows better whose a similar name is."""
    name, other = shown.site.partition(".")[0], target.site.partition(".")[0]
    if name == other or re.search(_STANDS_IN, shown.host):
        return True
    if _brand_of(shown) and _brand_of(shown) == _brand_of(target):
        return True
    if target.site in SERVICES and (shown.site in sending.sites or sending.runs(target)):
        return True
    if shown.site in target.host:
        return bool(re.search(_STANDS_IN, target.host))
    if sending.runs(target) and shown.site in target.path:
        return True
    # Another firm may run a part of the sender's site: shop.helpdesk.example, or jobs.example/shop.
    is_named = name in target.host.split(".") or target.path.lower().startswith(f"/{name}")
    return shown.site in sending.sites and (is_named or (other.startswith(name) and "-" not in other))


def _brand_of(place: _Place) -> str:
    return shipped_brands().titles.get(place.site, "")
