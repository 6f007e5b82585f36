"""When two addresses are the same. Lists, settings, lessons and searches all ask here."""

import functools
from ipaddress import IPv4Address, IPv6Address, ip_address


@functools.lru_cache(maxsize=256)
def parse_ip(text: str) -> IPv4Address | IPv6Address:
    """An IPv4 client of an IPv6 socket is given its IPv4 address. Raises ValueError."""
    address = ip_address(text.strip("[] ").lower().removeprefix("ipv6:").partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
