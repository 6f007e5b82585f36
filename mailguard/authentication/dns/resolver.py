"""A worker's cache and queries in flight, and each message's budget and deadline."""

import asyncio
import time
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from mailguard.authentication.dns.cache import SizedCache
from mailguard.authentication.dns.servers import find_servers
from mailguard.authentication.dns.trace import Trace
from mailguard.authentication.dns.transport import NO_ANSWER, Query, Transport
from mailguard.authentication.dns.wire import Answer, RecordType, is_valid_name
from mailguard.core.part_states import note_part

CACHE_BYTES = 8 << 20
MAX_TTL = 3600
MAX_NEGATIVE_TTL = 300
FAILURE_TTL = 5
PATIENCE_SECONDS = 5
"""A query outlives a message's deadline, so that the next message finds a slow answer in the cache."""
MAX_IN_FLIGHT = 4096

# What CPython spends on a cache entry and on a record, beside their text.
_ENTRY_BYTES, _RECORD_BYTES = 480, 100
_NO_SUCH_NAME = Answer(exists=False)
_TOO_LATE = Answer(error=NO_ANSWER)
_OVER_BUDGET = Answer(error="the message needs too many DNS queries")
_TOO_BUSY = Answer(error="too many DNS queries are waiting for an answer")

_Key = tuple[str, RecordType]
_FAILURES_OF_AN_OUTAGE = 10
"""In a row. Fewer can come of one sender's broken domain."""


class DnsError(Exception):
    """No answer could be had, for now. The text says why, and never holds the name, which may be secret."""


class Resolver:
    """Belongs to one event loop. It opens nothing until it is asked, so it can be made before a fork.

    `servers` are "host:port" or "[v6]:port". With none, those of /etc/resolv.conf are asked.
    """

    def __init__(self, servers: Sequence[str] = (), cache_bytes: int = CACHE_BYTES) -> None:
        self.queries = 0
        """How many questions the cache could not answer."""
        self.failures = 0
        """How many of those got no answer."""
        self._failures_in_a_row = 0
        self._transport = Transport(find_servers(servers))
        self._cache: SizedCache[_Key, tuple[float, Answer]] = SizedCache(cache_bytes)
        self._in_flight: dict[_Key, Query] = {}

    def lookups(self, timeout_seconds: float, max_queries: int, *, trace: bool = False) -> "Lookups":
        """The time runs from the first question that the cache cannot answer."""
        return Lookups(self, time.monotonic(), timeout_seconds, max_queries, Trace() if trace else None)

    def forget(self, name: str, record_type: RecordType) -> None:
        self._cache.remove((name, record_type))

    def forget_zone(self, zone: str) -> None:
        for key in [key for key in self._cache if key[0].endswith("." + zone)]:
            self._cache.remove(key)

    def close(self) -> None:
        """Ends the queries in flight, and with them every socket."""
        for query in list(self._in_flight.values()):
            query.finish(Answer(error="the resolver was closed"))

    def _cached(self, key: _Key, as_of: float) -> Answer | None:
        entry = self._cache.get(key)
        return entry[1] if entry and entry[0] >= as_of else None

    def _ask(self, key: _Key, deadline: float) -> Query | Answer:
        if query := self._in_flight.get(key):
            query.give_up = max(query.give_up, deadline)
            return query
        if len(self._in_flight) >= MAX_IN_FLIGHT:
            # The oldest goes, so that names which never answer cannot shut out those that do.
            next(iter(self._in_flight.values())).finish(_TOO_BUSY)
        self.queries += 1
        now = time.monotonic()
        query = Query(self._transport, *key, max(deadline, now + PATIENCE_SECONDS), self._on_answer)
        self._in_flight[key] = query
        query.send()
        # Sending can fail on the spot.
        return query if key in self._in_flight else self._cached(key, now) or _TOO_LATE

    def _on_answer(self, query: Query, answer: Answer) -> None:
        key = query.name, query.record_type
        del self._in_flight[key]
        ttl = min(answer.ttl, MAX_TTL if answer.records else MAX_NEGATIVE_TTL)
        if answer.error:
            self.failures += 1
            self._failures_in_a_row += 1
            ttl = FAILURE_TTL
            if self._failures_in_a_row >= _FAILURES_OF_AN_OUTAGE:
                note_part("resolver", answer.error)
        else:
            self._failures_in_a_row = 0
            note_part("resolver")
        size = _ENTRY_BYTES + len(query.name) + _RECORD_BYTES * len(answer.records)
        if query.record_type not in (RecordType.A, RecordType.AAAA):
            size += sum(map(len, answer.records))
        self._cache.put(key, (time.monotonic() + ttl, answer), size)
        for waiter in query.waiters:
            _settle(waiter, answer)


class Lookups:
    """One message's use of the DNS.

    Names are absolute and in ASCII; one that the DNS cannot hold does not exist, and costs no query.
    Each different question counts once against the budget, cached or not, so a result does not depend on
    the cache. An answer that was good when the message began stays good for it, even past the deadline.
    A cached answer is returned without yielding to the event loop.
    """

    __slots__ = ("_asked", "_began", "_deadline", "_seconds", "queries_left", "resolver", "trace")

    def __init__(
        self, resolver: Resolver, began: float, seconds: float, max_queries: int, trace: Trace | None
    ) -> None:
        self.resolver, self.queries_left, self.trace = resolver, max_queries, trace
        self._began, self._seconds, self._deadline = began, seconds, 0.0
        self._asked: set[_Key] = set()

    @property
    def seconds_left(self) -> float:
        self._deadline = self._deadline or time.monotonic() + self._seconds
        return max(0, self._deadline - time.monotonic())

    def renew(self) -> None:
        """Gives the questions to come the whole time again."""
        self._deadline = 0.0

    def share(self, max_queries: int) -> "Lookups":
        """Sets part of the budget aside for one check, which can spend no more, and which none can starve."""
        granted = min(max_queries, self.queries_left)
        self.queries_left -= granted
        return Lookups(self.resolver, self._began, self.seconds_left, granted, self.trace)

    async def txt(self, name: str) -> list[bytes]:
        """Each record, with its strings joined."""
        return list((await self.answer(name, RecordType.TXT)).records)

    async def a(self, name: str) -> list[IPv4Address]:
        return list((await self.answer(name, RecordType.A)).records)

    async def aaaa(self, name: str) -> list[IPv6Address]:
        return list((await self.answer(name, RecordType.AAAA)).records)

    async def mx(self, name: str) -> list[str]:
        """Hosts, the most preferred first. A null MX (RFC 7505) is the empty name."""
        return list((await self.answer(name, RecordType.MX)).records)

    async def ptr(self, address: IPv4Address | IPv6Address) -> list[str]:
        return list((await self.answer(address.reverse_pointer, RecordType.PTR)).records)

    async def exists(self, name: str) -> bool:
        """False for NXDOMAIN."""
        return (await self.answer(name, RecordType.A)).exists

    async def answer(self, name: str, record_type: RecordType) -> Answer:
        """Raises DnsError after a timeout, a server's failure or a spent budget."""
        name = _normal(name)
        found = self._find((name, record_type))
        answer = await self._wait_for(found) if isinstance(found, Query) else found
        if self.trace is not None:
            self.trace.add(name, record_type, answer)
        if answer.error:
            raise DnsError(answer.error)
        return answer

    def start(self, name: str, record_type: RecordType) -> bool:
        """Sends a question that will be asked soon, so that several travel side by side without tasks.

        True if its answer is still to come.
        """
        return isinstance(self._find((_normal(name), record_type)), Query)

    def cached(self, name: str, record_type: RecordType) -> tuple[Any, ...] | None:
        """The records, if they are known already. It costs nothing of the budget."""
        name = _normal(name)
        answer = self.resolver._cached((name, record_type), self._began)
        if answer is None or answer.error:
            return None
        if self.trace is not None:
            self.trace.add(name, record_type, answer)
        return answer.records

    def _find(self, key: _Key) -> Query | Answer:
        answer = self.resolver._cached(key, self._began)
        if answer is None and not is_valid_name(key[0]):
            return _NO_SUCH_NAME
        if key not in self._asked:
            if self.queries_left <= 0:
                return _OVER_BUDGET
            self.queries_left -= 1
            self._asked.add(key)
        if answer is not None:
            return answer
        return self.resolver._ask(key, self._deadline) if self.seconds_left else _TOO_LATE

    async def _wait_for(self, query: Query) -> Answer:
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[Answer] = loop.create_future()
        query.waiters.append(waiter)
        # The extra turn lets a busy worker first read the replies that came while it was not looking.
        timer = loop.call_later(self.seconds_left, loop.call_later, 0.001, _settle, waiter, _TOO_LATE)
        try:
            return await waiter
        finally:
            timer.cancel()


def _normal(name: str) -> str:
    # Outside ASCII, lower() would turn the Kelvin sign into k.
    return name.lower().removesuffix(".") if name.isascii() else name


def _settle(waiter: asyncio.Future[Answer], answer: Answer) -> None:
    if not waiter.done():
        waiter.set_result(answer)
