"""When two addresses are the same. Lists, settings, lessons and searches all ask here.

Lessons are stored under canonical addresses, so a change to what is canonical needs a migration of the store.
"""

import contextlib
import functools
import re
import unicodedata
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any
from urllib.parse import unquote

MAX_ADDRESS = 320
_MAX_DOMAIN = 255
_ACE_PREFIX = "xn--"
_DOTS = re.compile("[.\u3002\uff0e\uff61]")  # RFC 3490, section 3.1
_SOURCE_ROUTE = re.compile(r"\A@[^:\[]+:(?=.+@)")  # @relay,@relay:user@domain
_QUOTING = re.compile(r'\\(.)|"', re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[\s"\\<>()\[\],;:@]')

_FIELD = "[^=]+"
_SRS0 = re.compile(rf"srs0[=+-]{_FIELD}={_FIELD}=(?P<domain>{_FIELD})=(?P<local>.+)")  # hash, time
_SRS1 = re.compile(rf"srs1[=+-]{_FIELD}=(?P<domain>{_FIELD})=(?P<rest>[=+-].+)")  # hash, first forwarder
_BATV_TAG = "[0-9]{4}[0-9a-f]{6}"  # key, day, signature
_BATV_FORMS = (
    re.compile(rf"prvs=(?!{_BATV_TAG}=)(?P<local>.+)[=/]{_BATV_TAG}"),
    re.compile(rf"(?:prvs|msprvs1)={_FIELD}=(?P<local>.+)"),
    re.compile(rf"btv1=={_FIELD}==(?P<local>.+)"),
)
_MAX_WRAPPINGS = 5

_QUOTED = r'"(?:[^"\\]|\\.)*"'
# Ann <ann@example.org>, but not as the last of a list.
_WITH_NAME = re.compile(rf'(?:{_QUOTED}|(?!@[^<>"@,;]*[,;])[^<>"])*<(?P<address>[^<>]*)>')
_WITH_COMMENT = re.compile(r"(?P<address>\S+@\S+)\s+\([^()]*\)")  # ann@example.org (Ann)
_ONE_ADDRESS = re.compile(rf'(?P<local>{_QUOTED}|[^\s"<>,;:@]+)@(?:[\w-]+(?:\.[\w-]+)*|\[[\w.:]+\])')
_LOGIN = re.compile(r'[^"<>,;:@]+')
MAX_NAME = 253
_LABEL = "[a-z0-9_-]{1,63}"
_HOST_NAME = re.compile(rf"(?:{_LABEL}\.)+(?![0-9]+$){_LABEL}")


@functools.lru_cache(maxsize=256)
def parse_ip(text: str) -> IPv4Address | IPv6Address:
    """An IPv4 client of an IPv6 socket is given its IPv4 address. Raises ValueError."""
    address = ip_address(text.strip("[] ").lower().removeprefix("ipv6:").partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def parse_network(text: str) -> IPv4Network | IPv6Network:
    """IPv4-mapped networks are given in IPv4, as `parse_ip` gives their clients. Raises ValueError."""
    network = ip_network(text)
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return IPv4Network((mapped, network.prefixlen - 96))
    return network


def canonical_domain(text: str) -> str:
    """In lower case and ASCII, without a final dot. Never raises."""
    name = text.strip()
    if not name.isascii():
        if len(name) > _MAX_DOMAIN:
            # It is nobody's domain, and Punycode takes quadratic time.
            name = name.encode("ascii", "backslashreplace").decode()
        name = ".".join(map(_ascii_label, _DOTS.split(name)))
    return name.lower().rstrip(".")


def _ascii_label(label: str) -> str:
    if label.isascii():
        return label
    # Not Python's own codec: it turns straße.example into strasse.example, which is someone else's domain.
    import idna

    try:
        label = idna.uts46_remap(label, std3_rules=True)
    except idna.IDNAError:
        label = _folded(label)
    return label if label.isascii() else _ACE_PREFIX + label.encode("punycode").decode()


def canonical_address(text: str) -> str:
    """In lower case, without brackets or needless quotes. A +detail is kept, and a login name stays one.

    Never raises.
    """
    return _joined(*_parts(text))


def domain_of(address: str) -> str:
    """Canonical, or empty if there is none."""
    return _parts(address)[1] or ""


def is_within(name: str, domain: str) -> bool:
    """Whether a canonical name is that domain or lies below it."""
    return name == domain or name.endswith("." + domain)


def without_detail(address: str, delimiters: str = "+") -> str:
    """The canonical address, cut at the first of the delimiters."""
    return shorter_forms(address, delimiters)[-1]


def shorter_forms(address: str, delimiters: str) -> list[str]:
    """The canonical address, and then what is left of it as details are cut from its end."""
    local, domain = _parts(address)
    forms = [_joined(local, domain)]
    if domain is None or local[:1] in delimiters or ("-" in delimiters and _is_never_split(local)):
        return forms
    cuts = [at for at, char in enumerate(local[:MAX_ADDRESS]) if char in delimiters]
    return forms + [_joined(local[:at], domain) for at in reversed(cuts)]


def _is_never_split(local: str) -> bool:
    """As in Postfix. A list's owner is not the user `owner`, and its robot is not the list."""
    is_for_bounces = local in ("mailer-daemon", "double-bounce")
    return is_for_bounces or local.startswith("owner-") or local.endswith("-request")


def readable(address: str) -> str:
    """An address or a domain for people to read, with the domain in Unicode."""
    local, at, domain = address.rpartition("@")
    if _ACE_PREFIX not in domain.lower() or len(domain) > _MAX_DOMAIN:
        return address
    import idna

    with contextlib.suppress(UnicodeError):
        domain = idna.decode(domain)
    return local + at + domain


def original_senders(address: str) -> list[str]:
    """The address, and then those that forwarders (SRS) and bounce tags (BATV) wrap in it. All canonical."""
    found = [canonical_address(address)]
    while len(found) <= _MAX_WRAPPINGS and (inner := _unwrapped(found[-1])):
        found.append(canonical_address(inner))
    return found


def _unwrapped(address: str) -> str:
    local, domain = _parts(address)
    if not domain or "=" not in local:
        return ""
    if match := _SRS0.fullmatch(local):
        return _joined(match["local"], match["domain"])
    if match := _SRS1.fullmatch(local):
        return _joined("srs0" + match["rest"], match["domain"])
    match = next(filter(None, (form.fullmatch(local) for form in _BATV_FORMS)), None)
    return _joined(match["local"], domain) if match else ""


def parse_user(text: str) -> str:
    """The canonical address or login name in what somebody typed or pasted to name one user.

    Raises ValueError if it names nobody. The result is never the empty name, which is the site's.
    """
    name = canonical_address(without_wrapping(text)) if len(text) <= 2 * MAX_ADDRESS else ""
    if match := _ONE_ADDRESS.fullmatch(name):
        is_somebody = bool(match["local"].strip('".+* '))
    else:
        is_somebody = bool(_LOGIN.fullmatch(name)) and any(map(str.isalnum, name))
    # Quotes that were not typed would make one address of a list, or of a name and an address.
    was_quoted_here = name.startswith('"') and '"' not in text
    if not is_somebody or was_quoted_here or not name.isprintable() or len(name) > MAX_ADDRESS:
        raise ValueError("expected one mail address, such as ann@example.org, or a login name")
    return name


def without_wrapping(text: str) -> str:
    """What was pasted, less a name, a comment, quotes or `mailto:` around it."""
    text = text.strip().strip(",;\ufeff\u200b").strip()
    if match := _WITH_NAME.fullmatch(text) or _WITH_COMMENT.fullmatch(text):
        text = match["address"].strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    return unquote(text[7:].partition("?")[0]) if text.lower().startswith("mailto:") else text


# The lists, the settings and the history each ask about the same few addresses of a message.
@functools.lru_cache(maxsize=64)
def _parts(text: str) -> tuple[str, str | None]:
    """The local part without its quoting, and the domain. A login name has none."""
    local, at, domain = _SOURCE_ROUTE.sub("", text.strip().strip("<> \t")).rpartition("@")
    if not at:
        return _folded(domain), None
    if '"' in local or "\\" in local:
        local = _QUOTING.sub(r"\1", local)
    return _folded(local), canonical_domain(domain)


def _joined(local: str, domain: str | None) -> str:
    if domain is None:
        return local
    if _NEEDS_QUOTES.search(local):
        local = '"' + local.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"{local}@{domain}"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def is_host_name(name: str) -> bool:
    """Whether a canonical name has two labels or more, and is not an IP address."""
    return len(name) <= MAX_NAME and _HOST_NAME.fullmatch(name) is not None


@functools.lru_cache(maxsize=2048)
def registered_domain(host: str) -> str:
    """example.co.uk for www.example.co.uk. Each customer of a shared host such as github.io has their own.

    A public suffix is returned as it is.
    """
    return _public_suffixes(_ACE_PREFIX in host.lower()).privatesuffix(host) or host


@functools.cache
def _public_suffixes(with_punycode: bool) -> Any:
    """Putting the list into Punycode is two thirds of the time to load it, and few hosts need that."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_encoded_idn=with_punycode)
