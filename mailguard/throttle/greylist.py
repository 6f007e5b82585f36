"""Who has been asked to try again, and who did."""

import hashlib
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Literal

from mailguard.addresses import original_senders, without_detail
from mailguard.throttle.table import DAY, RETRIED, WAITING, Table

Standing = Literal["new", "early", "retried"]

_NEIGHBOURHOOD_BITS = {4: 24, 6: 64}
_MOST_RECIPIENTS = 10


def attempt_names(
    ip: IPv4Address | IPv6Address, spf_domain: str, sender: str, people: Collection[str]
) -> list[str]:
    """A later attempt is a retry if it shares any of these. `spf_domain` is one that passed, or empty."""
    network = str(ip_network((ip, _NEIGHBOURHOOD_BITS[ip.version]), strict=False))
    # Some servers tag the sender anew for each attempt.
    sender = without_detail(original_senders(sender)[-1])
    return [
        hashlib.blake2b(ascii((source, sender, person)).encode(), digest_size=10).hexdigest()
        for source in filter(None, (network, spf_domain))
        for person in sorted(set(people))[:_MOST_RECIPIENTS]
    ]


def note_attempt(table: Table, names: list[str], delay_seconds: float) -> Standing:
    if known := table.tallies(RETRIED, names):
        in_use = [name for name, tally in known.items() if tally.last < table.now - DAY]
        table.remove(RETRIED, in_use)
        table.add(RETRIED, in_use)
        return "retried"
    waiting = table.tallies(WAITING, names)
    if any(table.now - tally.first >= 1000 * delay_seconds for tally in waiting.values()):
        table.remove(WAITING, list(waiting))
        table.add(RETRIED, names)
        return "retried"
    table.add(WAITING, [name for name in names if name not in waiting])
    return "early" if waiting else "new"
