"""Where a link leads, when a redirector or a mail gateway has wrapped it. Links here have no scheme."""

import re
from urllib.parse import unquote_to_bytes

from mailguard.message.mime.decoding import from_base64

_MAX_WRAPPERS = 4
# Gateways rewrite every link in good and bad mail alike, so their own part of it says nothing.
_GATEWAY_DOMAINS = (
    rb"safelinks\.protection\.(?:outlook\.com|office365\.us)|urldefense\.(?:proofpoint\.com|com|us)"
    rb"|linkprotect\.cudasvc\.com|secure-web\.cisco\.com|protection\.sophos\.com|mimecast(?:protect)?\.com"
    rb"|trendmicro\.com(?::443)?|clicktime\.symantec\.com|protect2?\.(?:fireeye|checkpoint)\.com"
)
GATEWAY = rb"(?:[\w-]{1,63}+\.){0,4}(?:%b)[/?]" % _GATEWAY_DOMAINS

# Any redirector: an address as a parameter or in the path, plain or escaped once or twice.
_COLON, _SLASH = rb"(?::|%(?:25)?3a)", rb"(?:/|%(?:25)?2f)"
_ADDRESS = rb"(?i)[=/?*;]https?" + _COLON + _SLASH + rb"{1,2}+([^&]+)"
_IN_BASE64 = rb"[=/](?:a1)?(aHR0c[\w+%-]{10,})"
# Particular ones.
_PROOFPOINT_2 = rb"(?i)/v2/url\?u=https?-3a__([^&]+)"
_PROOFPOINT_3 = rb"(?i)/v[23]/(?:r\d+/)?_{2,3}https?:/{1,2}(.+?)(?:__|$)"
_DOMAIN_ALONE = rb"(?i)[?&;](?:domain|d)=([\w-]+\.[^&]+)"
_GOOGLE_AMP = rb"(?i)^(?:www\.)?google\.[a-z.]{2,6}/amp/(?:s/)?(.+)"
# "http", "/amp/" or a gateway's "protect", looked for by the one letter that they share, which is quicker.
_SIGN = re.compile(rb"p(?:(?<=ttp)|(?<=/amp)/|rotect)")
IN_BASE64_SIGN = b"aHR0c"
"""How "http" starts in base64. It is lost from links that are in lower case."""


def may_be_wrapped(links: bytes) -> bool:
    """A quick look at any number of links at once."""
    return _SIGN.search(links) is not None


def is_gateway(link: bytes) -> bool:
    return re.match(GATEWAY, link) is not None


def unwrapped(link: bytes) -> list[bytes]:
    """Each step on the way but the gateways. Anyone can add a harmless address to a link, so all count."""
    steps = []
    for _ in range(_MAX_WRAPPERS):
        by_gateway = is_gateway(link)
        if not (found := _target(link, by_gateway)):
            break
        if not by_gateway:
            steps.append(link[: found[0]])
        link = found[1]
    return [*steps, link]


def _target(link: bytes, by_gateway: bool) -> tuple[int, bytes] | None:
    """Where the wrapped target starts in the link, and the target."""
    if by_gateway and (found := re.search(_PROOFPOINT_2, link)):
        return found.start(), unquote_to_bytes(found[1].replace(b"-", b"%").replace(b"_", b"/"))
    if by_gateway and (found := re.search(_PROOFPOINT_3, link)):
        return found.start(), found[1]
    if found := re.search(_ADDRESS, link):
        return found.start(), unquote_to_bytes(found[1])
    if IN_BASE64_SIGN in link and (found := re.search(_IN_BASE64, link)):
        letters = unquote_to_bytes(found[1]).replace(b"-", b"+").replace(b"_", b"/")
        if target := from_base64(letters).partition(b"://")[2]:
            return found.start(), target
    if not by_gateway and b"/amp/" not in link:
        return None
    found = re.search(_DOMAIN_ALONE if by_gateway else _GOOGLE_AMP, link)
    return (found.start(1), found[1]) if found else None
