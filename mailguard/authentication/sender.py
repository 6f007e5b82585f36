"""Who a message is shown to be from, as the hashes under which their record is kept."""

import hashlib
import re
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mailguard.authentication.replays import without_replays
from mailguard.authentication.shared_hosts import address_pattern, is_shared_host
from mailguard.core.addresses import domain_of, is_within, without_detail
from mailguard.message.features.headers import RESULT_PREFIX, Passage
from mailguard.message.headers.authresults import AuthResult, vouched_author
from mailguard.message.headers.senders import from_mailboxes, reply_address
from mailguard.message.parsed import ParsedMessage

ROUTE = "route"
"""The result that names the forwarder of mail that failed by one of FORWARDING_RULES."""
FORWARDING_RULES = ("dmarc", "own-domain")
EXEMPTION_BITS = {"protected-name": 1, "listed-client": 2, "listed-domain": 4}
"""The rules from which a correction frees an authenticated author, each with its stored bit."""

_PLACE = RESULT_PREFIX + b"sender"
# In hex this is longer than any word, so it travels with the passages and adds no token but its place.
_PACKED = struct.Struct(">4q")


class Sender(NamedTuple):
    """Each hash is 0 where nothing is proven."""

    address: int = 0
    domain: int = 0
    route: int = 0
    """The forwarder if `address` is 0, and else the service whose mail showed a protected name."""
    accused: int = 0
    """The bits of the EXEMPTION_BITS rules that made the message spam."""

    def passages(self) -> tuple[Passage, ...]:
        return ((_PLACE, _PACKED.pack(*self).hex().encode()),) if any(self) else ()


NOBODY = Sender()


def name_hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8], "big") >> 1


def address_hash(address: str) -> int:
    return name_hash(without_detail(address))


def sender_in(passages: Iterable[Passage]) -> Sender:
    packed = next((text for place, text in passages if place == _PLACE), None)
    return Sender(*_PACKED.unpack(bytes.fromhex(packed.decode()))) if packed else NOBODY


def with_sender(passages: Iterable[Passage], sender: Sender) -> list[Passage]:
    return [*(passage for passage in passages if passage[0] != _PLACE), *sender.passages()]


def sender_of(message: ParsedMessage, results: Sequence[AuthResult]) -> Sender:
    if not results:
        return NOBODY
    if not (author := vouched_author(message.authors, without_replays(message, results))):
        return Sender(
            route=next((name_hash(result.domain) for result in results if result.method == ROUTE), 0)
        )
    accused = sum({EXEMPTION_BITS.get(result.rule, 0) for result in results})
    domain = domain_of(author)
    is_shared = is_shared_host(domain) or _is_lists_address(message, author)
    service = 0
    if accused & EXEMPTION_BITS["protected-name"]:
        service = name_hash(f"service {address_pattern(author, from_mailboxes(message.fields)[0][0])}")
    return Sender(record_names(message, author)[0], 0 if is_shared else name_hash(domain), service, accused)


def record_names(message: ParsedMessage, author: str) -> list[int]:
    """The hashes under which the author may have a record, the closest first. A lesson is about the first.

    A service writes for many people from one address, and shows whose mail it is in the name or in Reply-To.
    """
    address, name = without_detail(author), from_mailboxes(message.fields)[0][0]
    if _is_lists_address(message, author):
        return [name_hash(f"{author} {name}")]
    replies_to = domain_of(reply_address(message.named))
    if replies_to and not (
        is_within(replies_to, domain_of(author)) or is_within(domain_of(author), replies_to)
    ):
        name = f"{name} @{replies_to}"
    elif all(word in address for word in re.findall(r"\w+", name.casefold())):
        return [name_hash(address)]
    return [name_hash(f"{address} {name.casefold()}"), name_hash(address)]


def _is_lists_address(message: ParsedMessage, author: str) -> bool:
    """Some lists put their own address on their members' mail."""
    return author.encode(errors="replace") in message.named.get(b"list-post", b"").lower()


def as_released(name: int) -> int:
    """The hash under which an administrator's releases are recorded, apart from the other lessons."""
    return name and name_hash(f"released {name}")
