import asyncio
import os
import tracemalloc
from ipaddress import ip_address

import dns.flags
import dns.message
import dns.rcode
import dns.rrset
import pytest
import uvloop
from hypothesis import given
from hypothesis import strategies as st

from mailguard.authentication.dns import DnsError, RecordType, Resolver, transport, wire
from mailguard.authentication.dns import resolver as resolver_module
from mailguard.authentication.dns.servers import find_servers
from mailguard.core.errors import MailguardError
from tests.support.dns import DnsServer, Forwarder, ScriptedServer, SilentServer, txt

LONG = bytes(range(256)) * 20
ZONE = {
    "example.org": [
        'TXT "one " "two"',
        "A 192.0.2.1",
        "AAAA 2001:db8::1",
        "MX 20 B.example.",
        "MX 3 a.example.",
    ],
    "alias.example.org": "CNAME example.org.",
    "dangling.example.org": "CNAME nowhere.example.org.",
    "long.example.org": txt(LONG),
    "brief.example.org": '0 TXT "brief"',
    "*.any.example": 'TXT "any"',
    "1.2.0.192.in-addr.arpa": "PTR example.org.",
}


@pytest.fixture(scope="module")
def unbound():
    with DnsServer(ZONE, failing=["failing.example"]) as server:
        yield server


@pytest.fixture
def server(unbound):
    with Forwarder(unbound) as forwarder:
        yield forwarder


def ask(resolver, name, seconds=10):
    async def ask_and_close():
        try:
            return await resolver.lookups(seconds, 1).txt(name)
        finally:
            resolver.close()

    return uvloop.run(ask_and_close())


def reply_to(query, *texts, rcode=0):
    reply = dns.message.make_response(dns.message.from_wire(query), recursion_available=True)
    reply.set_rcode(rcode)
    if texts:
        reply.answer.append(dns.rrset.from_text(reply.question[0].name, 300, "IN", "TXT", *texts))
    return reply


def open_files():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("run", [uvloop.run, asyncio.run])
def test_each_type_of_record(server, run):
    async def scenario():
        lookups = Resolver([server.address]).lookups(10, 20)
        assert await lookups.txt("Example.ORG.") == await lookups.txt("alias.example.org") == [b"one two"]
        assert await lookups.a("example.org") == [ip_address("192.0.2.1")]
        assert await lookups.aaaa("example.org") == [ip_address("2001:db8::1")]
        assert await lookups.mx("example.org") == ["a.example", "b.example"]
        assert await lookups.ptr(ip_address("192.0.2.1")) == ["example.org"]
        assert await lookups.txt("long.example.org") == [LONG]
        assert await lookups.txt("nowhere.example.org") == await lookups.a("long.example.org") == []
        assert not await lookups.exists("nowhere.example.org")
        assert await lookups.exists("long.example.org")
        assert await lookups.exists("dangling.example.org")

    run(scenario())


def test_a_cached_answer_needs_no_event_loop(server):
    resolver = Resolver([server.address])
    ask(resolver, "example.org")
    with pytest.raises(StopIteration) as stop:
        resolver.lookups(1, 1).txt("example.org").send(None)
    assert stop.value.value == [b"one two"]


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("example.org", 250), ("nowhere.example", 250), ("failing.example", 3), ("brief.example.org", 0)],
)
def test_answers_are_kept_for_their_time_and_no_longer(server, monkeypatch, name, seconds):
    resolver = Resolver([server.address])
    real = resolver_module.time.monotonic

    async def queries_after(later):
        with monkeypatch.context() as patch:
            patch.setattr(resolver_module.time, "monotonic", lambda: real() + later)
            lookups = resolver.lookups(10, 1)
        await asyncio.gather(lookups.txt(name), return_exceptions=True)
        return resolver.queries

    assert uvloop.run(queries_after(0)) == 1
    if seconds:
        assert uvloop.run(queries_after(seconds)) == 1
    assert uvloop.run(queries_after(seconds * 2)) == 2


def test_the_cache_keeps_to_its_size(unbound):
    resolver = Resolver([unbound.address], cache_bytes=100_000)

    async def scenario():
        tracemalloc.start()
        for number in range(1000):
            await resolver.lookups(10, 1).txt(f"{number}.any.example")
        await asyncio.sleep(0.01)
        return tracemalloc.get_traced_memory()[0]

    try:
        assert 50_000 < uvloop.run(scenario()) < 150_000
    finally:
        tracemalloc.stop()


def test_one_query_serves_all_who_wait_even_if_the_first_gives_up(server):
    server.delay = 0.1

    async def scenario():
        resolver = Resolver([server.address])
        asks = [asyncio.create_task(resolver.lookups(s, 1).txt("example.org")) for s in [0.01] + [10] * 50]
        await asyncio.sleep(0)
        asks[1].cancel()
        hasty, _, *others = await asyncio.gather(*asks, return_exceptions=True)
        assert isinstance(hasty, DnsError)
        assert others == [[b"one two"]] * 49
        assert resolver.queries == 1

    uvloop.run(scenario())


def test_many_messages_at_once(unbound):
    async def scenario():
        resolver = Resolver([unbound.address])
        names = [f"{number}.any.example" for number in range(1000)]
        assert await asyncio.gather(*[resolver.lookups(20, 1).txt(n) for n in names]) == [[b"any"]] * 1000

    uvloop.run(scenario())


def test_silence_costs_bounded_sockets_and_leaves_none():
    async def scenario(address):
        resolver = Resolver([address])
        lookups = resolver.lookups(10, 10_000)
        before = open_files()
        started = sum(lookups.start(f"{number}.example", RecordType.A) for number in range(6000))
        assert started - resolver.failures == resolver_module.MAX_IN_FLIGHT
        assert open_files() - before <= transport.MAX_SOCKETS
        resolver.close()
        assert open_files() <= before

    with SilentServer() as silent:
        uvloop.run(scenario(silent.address))


def test_one_deadline_covers_all_queries():
    async def scenario(address):
        resolver = Resolver([address])
        lookups = resolver.lookups(0.1, 10)
        for name in ("a.example", "b.example"):
            with pytest.raises(DnsError, match="did not answer in time"):
                await lookups.share(1).txt(name)
        assert resolver.queries == 1
        resolver.close()

    with SilentServer() as silent:
        uvloop.run(scenario(silent.address))


def test_a_query_that_is_never_answered_ends(monkeypatch):
    monkeypatch.setattr(resolver_module, "PATIENCE_SECONDS", 0.05)

    async def scenario(address):
        resolver = Resolver([address])
        resolver.lookups(0.05, 1).start("a.example", RecordType.A)
        async with asyncio.timeout(10):
            while not resolver.failures:
                await asyncio.sleep(0.01)

    with SilentServer() as silent:
        uvloop.run(scenario(silent.address))


def test_a_share_cannot_starve_another(server):
    async def scenario():
        lookups = Resolver([server.address]).lookups(10, 3)
        greedy, other = lookups.share(2), lookups.share(5)
        for name in ("a.example", "b.example", "a.example"):
            await greedy.txt(name)
        with pytest.raises(DnsError, match="too many"):
            await greedy.txt("c.example")
        assert await other.txt("example.org") == [b"one two"]
        with pytest.raises(DnsError, match="too many"):
            await other.txt("a.example")

    uvloop.run(scenario())


@pytest.mark.parametrize(
    "name", ["", ".", "a..b", "a" * 64 + ".org", "a." * 200, "a\0b", "a\nb", "é.org", "\udc80", "\u212a.org"]
)
def test_an_invalid_name_does_not_exist(server, name):
    assert ask(Resolver([server.address]), name) == []
    assert server.queries == []


@pytest.mark.parametrize("label", ["ann+news", "srs0=ab=cd", "ann@example", "a b", "a:b/c", "100%"])
def test_a_name_with_signs_that_an_spf_macro_can_make_is_asked_for(server, label):
    assert ask(Resolver([server.address]), f"{label}.any.example") == [b"any"]


def test_the_next_server_takes_over_and_is_remembered(server, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_RETRY_SECONDS", 0.2)
    with SilentServer() as stopped:
        pass
    with SilentServer() as silent, ScriptedServer(lambda query: [reply_to(query, rcode=2).to_wire()]) as sick:
        resolver = Resolver([stopped.address, silent.address, sick.address, server.address])
        assert ask(resolver, "example.org") == [b"one two"]
        assert ask(resolver, "a.any.example") == [b"any"]
        assert set(silent.queries) == set(sick.queries) == {("example.org", "TXT")}
        with pytest.raises(DnsError, match="SERVFAIL"):
            ask(Resolver([sick.address]), "example.org")
        with pytest.raises(DnsError, match="Connection refused"):
            ask(Resolver([stopped.address]), "example.org")


def test_a_lost_query_is_sent_again(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_RETRY_SECONDS", 0.02)
    with ScriptedServer(lambda q: [reply_to(q, "late").to_wire()] if len(lossy.queries) > 1 else []) as lossy:
        assert ask(Resolver([lossy.address]), "example.org") == [b"late"]


def test_replies_to_other_questions_are_ignored():
    def replies(query):
        wrong = reply_to(query, "wrong").to_wire()
        other_id, other_name = bytes([wrong[0] ^ 1]) + wrong[1:], wrong.replace(b"example", b"another")
        return [b"", query, other_id, other_name, reply_to(query, "right").to_wire()]

    with ScriptedServer(replies) as server:
        assert ask(Resolver([server.address]), "example.org") == [b"right"]


@pytest.mark.parametrize(("flags", "reason"), [("QR RA TC", "over TCP"), ("QR", "not a resolver")])
def test_half_an_answer_is_not_taken_for_an_empty_one(flags, reason):
    def replies(query):
        reply = reply_to(query)
        reply.flags = dns.flags.from_text(flags)
        return [reply.to_wire()]

    with ScriptedServer(replies) as server, pytest.raises(DnsError, match=reason):
        ask(Resolver([server.address]), "example.org")


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 255))), st.sampled_from(RecordType), st.data())
def test_damaged_replies_never_raise(changes, record_type, data):
    question = wire.encode_question("example.org", record_type)
    reply = reply_to(wire.udp_query(b"id", question))
    values = {"A": "192.0.2.1", "AAAA": "::1", "MX": "1 mx.example.org.", "PTR": "example.org.", "TXT": "a b"}
    values |= {"NS": "ns.example.org.", "SOA": "ns.example.org. admin.example.org. 1 2 3 4 5"}
    kind = record_type.name
    reply.answer.append(dns.rrset.from_text("example.org.", 9, "IN", "CNAME", "b.example.org."))
    reply.answer.append(dns.rrset.from_text("b.example.org.", 60, "IN", kind, values[kind]))
    packet = bytearray(reply.to_wire())
    whole = wire.parse_reply(bytes(packet), question, "example.org", record_type)
    assert (len(whole.records), whole.ttl) == (1, 9)
    for at, byte in changes:
        packet[at % len(packet)] = byte
    damaged = bytes(packet[: data.draw(st.integers(0, len(packet)))])
    assert wire.parse_reply(damaged, question, "example.org", record_type).ttl >= 0


def test_the_trace_shows_the_working_safely(server):
    async def scenario():
        lookups = Resolver([server.address]).lookups(10, 9, trace=True)
        for name in ("example.org", "no\x1b.example", "failing.example", "long.example.org"):
            await asyncio.gather(lookups.share(1).txt(name), return_exceptions=True)
        return [str(step) for step in lookups.trace]

    *steps, binary = uvloop.run(scenario())
    assert steps == [
        'example.org TXT: "one two"',
        "no\\x1b.example TXT: no such name",
        "failing.example TXT: the DNS server answered REFUSED",
    ]
    assert binary.isprintable()


def test_servers_as_they_are_written(tmp_path, monkeypatch):
    monkeypatch.delenv("MAILGUARD_DNS_SERVERS")

    def addresses(*entries):
        return [server.address[:2] for server in find_servers(entries, tmp_path / "resolv.conf")]

    assert addresses("127.0.0.1:5353", "[::1]:54", "::1") == [("127.0.0.1", 5353), ("::1", 54), ("::1", 53)]
    assert addresses() == [("127.0.0.1", 53)]
    (tmp_path / "resolv.conf").write_text("search a.example\n#nameserver ::2\nnameserver ?\nnameserver ::1 #")
    assert addresses() == [("::1", 53)]
    for entry in ("", ":53", "127.0.0.1:0", "127.0.0.1:domain"):
        with pytest.raises(MailguardError, match="expected host:port"):
            addresses(entry)
