import asyncio
from ipaddress import ip_address

import pytest
import uvloop

from mailguard.authentication.dns import Resolver, lists
from mailguard.authentication.dns.list_subjects import MAX_DOMAINS, choose, host_subjects
from mailguard.authentication.dns.lists import DnsList, check_address, check_domains
from mailguard.config.dns_list import DnsListEntry
from mailguard.core.verdict import CheckResult
from tests.support.dns import DnsServer, Forwarder, Rbldnsd

KEY = "abcdefghijklmnopqrstuvwxyz"
ERROR_CODES = ["127.255.255.254", "127.0.0.1", "127.0.0.255", "198.51.100.1"]
ADDRESSES = ["127.0.0.2", "192.0.2.2", "192.0.2.10 :127.0.0.10:", "10.0.0.1"]
ADDRESSES += [f"192.0.2.{100 + at} :{code}:" for at, code in enumerate(ERROR_CODES)]
LISTS = {
    "bl.example": [("ip4set", ADDRESSES), ("ip6trie", ["2001:db8:bad::/48"])],
    f"{KEY}.zen.dq.spamhaus.net": ("ip4set", ADDRESSES),
    "dbl.example": ("dnset", ["test", "spam.co.uk", "spam.example", "9.2.0.192"]),
    "dbl.spamhaus.org": (
        "dnset",
        [":127.0.1.2:", "dbltest.com", "spam.example", "abused.example :127.0.1.102:"],
    ),
    "rep.mailspike.net": ("ip4set", ["127.0.0.2", "192.0.2.2 :127.0.0.10:", "192.0.2.3 :127.0.0.20:"]),
    "multi.surbl.org": (
        "dnset",
        [
            *(":127.0.0.64:", "test.surbl.org", ".spam.example", "x.weebly.com", "a.b.shared.example"),
            *(f"code{code}.example :127.0.0.{code}:" for code in (4, 32, 36, 68)),
        ],
    ),
    "multi.uribl.com": (
        "dnset",
        ["test.uribl.com :127.0.0.14:", "spam.example", "abused.example :127.0.0.4:"],
    ),
}
WELL_KNOWN = ["dbl.spamhaus.org", "multi.surbl.org", "multi.uribl.com"]
ZONE = {
    "*.everything.example": "A 127.0.0.2",
    "*.refusing.example": "A 127.255.255.254",
    "*.parked.example": "A 198.51.100.1",
    "2.0.0.0.0.0.f.7.f.f.f.f" + ".0" * 20 + ".six.example": "A 127.0.0.2",
}


@pytest.fixture(scope="module")
def server():
    with Rbldnsd(LISTS) as rbldnsd, DnsServer(ZONE, rbldnsd, silent=["silent.example"]) as server:
        yield server


def check(server, entries, subject, seconds=10):
    """The results for an address, or for a list of hosts."""
    kind = "addresses" if isinstance(subject, str) else "domains"
    chosen = [DnsList(DnsListEntry(entry), kind) for entry in entries.split()]

    async def one():
        resolver = Resolver([server.address])
        lookups = resolver.lookups(seconds, sum(each.max_queries for each in chosen))
        try:
            if kind == "addresses":
                return await check_address(lookups, chosen, ip_address(subject))
            return await check_domains(lookups, chosen, subject)
        finally:
            resolver.close()

    return uvloop.run(one())


@pytest.mark.parametrize(
    ("entry", "subject", "outcome"),
    [
        ("bl.example", "192.0.2.2", "listed"),
        ("bl.example", "::ffff:192.0.2.2", "listed"),
        ("bl.example", "192.0.2.3", "clear"),
        ("bl.example", "2001:db8:bad::1", "listed"),
        ("bl.example", "2001:db8::1", "clear"),
        ("six.example", "2001:db8::1", "clear"),
        ("bl.example=127.0.0.[2..9]", "192.0.2.10", "clear"),
        ("bl.example=127.0.0.[4;10..11]", "192.0.2.10", "listed"),
        *[("bl.example", f"192.0.2.{100 + at}", "error") for at in range(len(ERROR_CODES))],
        ("bl.example=127.255.255.254", "192.0.2.100", "error"),
        ("dbl.example", ["good.example", "a.b.SPAM.co.uk."], "listed"),
        ("dbl.example", ["x" * 5000 + ".a b.spam.example"], "listed"),
        ("dbl.example", ["192.0.2.9"], "listed"),
        ("dbl.example", ["good.co.uk", "spam.example.good.example"], "clear"),
        ("everything.example", ["good.example"], "error"),
        *[(zone, ["spam.example"], "listed") for zone in WELL_KNOWN],
        *[(zone, ["abused.example"], "clear") for zone in WELL_KNOWN],
        ("dbl.spamhaus.org=127.0.1.102", ["abused.example"], "listed"),
        ("dbl.spamhaus.org", ["192.0.2.9"], "skipped"),
        *[("multi.surbl.org", [f"code{code}.example"], "clear") for code in (4, 32, 36)],
        ("multi.surbl.org", ["code68.example"], "listed"),
        ("multi.surbl.org=127.0.0.[2..254]", ["code32.example"], "clear"),
        ("multi.surbl.org=127.0.0.[4;8..31]", ["code4.example"], "listed"),
        ("rep.mailspike.net", "192.0.2.2", "listed"),
        ("rep.mailspike.net", "192.0.2.3", "clear"),
        *[("multi.surbl.org", [host], "listed") for host in ("x.weebly.com", "www.a.x.weebly.com")],
        ("multi.surbl.org", ["www.a.b.shared.example"], "listed"),
        ("multi.surbl.org", ["y.weebly.com", "weebly.com", "b.shared.example"], "clear"),
    ],
)
def test_what_is_a_listing(server, entry, subject, outcome):
    [result] = check(server, entry, subject)
    assert result.outcome == outcome, sentence(result)
    assert bool(result.listings) == (outcome == "listed")


def test_nothing_private_is_asked(server):
    addresses = ["10.0.0.1", "127.0.0.2", "100.64.0.1", "224.0.0.1", "240.0.0.1", "::1", "fd00::1", "fec0::1"]
    with Forwarder(server) as counter:
        for address in addresses:
            assert check(counter, "bl.example", address)[0].outcome == "skipped"
        hosts = [*addresses, "wiki", "wiki.corp", "printer.local", "", "\udc80"]
        assert check(counter, "dbl.example", hosts)[0].outcome == "skipped"
        assert counter.queries == []


@pytest.mark.parametrize(
    ("zone", "reason"),
    [
        ("everything.example", "it lists 127.0.0.1"),
        ("refusing.example", "the error code 127.255.255.254"),
        ("parked.example", "not a list's code"),
        ("gone.example", "does not list its test entry 127.0.0.2"),
    ],
)
def test_a_failing_list_is_set_aside_and_told_nothing(server, zone, reason):
    with Forwarder(server) as counter:
        [result] = check(counter, zone, "192.0.2.2")
        assert (f"2.2.0.192.{zone}", "A") not in counter.queries
    assert result.outcome == "error"
    assert reason in sentence(result)


def test_a_silent_list_does_not_hold_up_the_others(server):
    results = check(server, "silent.example bl.example", "192.0.2.2", seconds=0.5)
    assert [result.outcome for result in results] == ["error", "listed"]


def test_a_list_that_goes_bad_and_recovers(server, monkeypatch):
    async def scenario(switch, broken):
        resolver, dns_list = Resolver([switch.address]), DnsList(DnsListEntry("bl.example"), "addresses")

        async def outcome(address):
            return (await check_address(resolver.lookups(10, 1), [dns_list], ip_address(address)))[0].outcome

        assert await outcome("192.0.2.2") == "listed"
        switch.upstream = broken
        with monkeypatch.context() as patch:
            patch.setattr(lists, "CONFIRM_AFTER_SECONDS", 0)
            assert await outcome("192.0.2.3") == "error"
        switch.upstream = server
        assert await outcome("192.0.2.2") == "error"
        assert dns_list.health.state == "failing"

        for pause, state, upstream in [
            ("RETEST_FAILING", "working", server),
            ("TEST_EVERY", "failing", broken),
        ]:
            switch.upstream = upstream
            monkeypatch.setattr(lists, f"{pause}_SECONDS", 0)
            async with asyncio.timeout(10):
                while dns_list.health.state != state:
                    assert await outcome("192.0.2.3") != "listed"
                    await asyncio.sleep(0.01)
            assert await outcome("192.0.2.3") == {"working": "clear", "failing": "error"}[state]
        resolver.close()

    with DnsServer({"*.bl.example": "A 127.0.0.2"}) as broken, Forwarder(server) as switch:
        uvloop.run(scenario(switch, broken))


def test_ten_thousand_links_cost_few_queries_and_hide_no_known_listing(server):
    decoys = [f"www.decoy{number}.example" for number in range(10_000)]
    padded = [*decoys[:5000], "spam.example", *decoys[5000:]]

    async def scenario():
        resolver, chosen = Resolver([server.address]), [DnsList(DnsListEntry("dbl.example"), "domains")]
        [result] = await check_domains(resolver.lookups(10, 1000), chosen, decoys)
        assert (result.outcome, result.unasked) == ("clear", 10_000 - MAX_DOMAINS)
        assert resolver.queries == MAX_DOMAINS + 2
        for hosts in ([*decoys, "spam.example"], padded):
            [result] = await check_domains(resolver.lookups(10, 1000), chosen, hosts)
            assert sentence(result) == "dbl.example lists spam.example (127.0.0.2)."

    uvloop.run(scenario())


def test_a_host_is_found_among_decoys_within_the_budget(server):
    domains = [f"decoy{number}.example" for number in range(100)]
    hosts = [f"h{number}.decoy.example" for number in range(100)]
    for decoys in domains, hosts, domains + hosts:
        with Forwarder(server) as counter:
            [result] = check(counter, "multi.surbl.org", [*decoys[:50], "x.weebly.com", *decoys[50:]])
            assert len(counter.queries) == MAX_DOMAINS + 2
        assert [listing.subject for listing in result.listings] == ["x.weebly.com"]


def test_a_listed_domain_is_named_once_for_all_its_hosts(server):
    [result] = check(server, "multi.surbl.org", ["a.spam.example", "b.spam.example"])
    assert sentence(result) == "multi.surbl.org lists spam.example (127.0.0.64)."


def test_no_place_among_decoys_is_safe():
    assert {place for _ in range(300) for place in choose(range(100), 30)} == set(range(100))


def test_hosts_are_asked_about_with_their_registered_domains():
    hosts = ["a.example.com", "b.example.com", "x.ann.github.io", "www.Bücher.example"]
    assert [each.text for each in host_subjects(hosts)[0]] == [
        "example.com",
        "a.example.com",
        "b.example.com",
        "ann.github.io",
        "x.ann.github.io",
        "xn--bcher-kva.example",
    ]


def test_few_hosts_in_unicode_are_converted():
    subjects, left_out = host_subjects([f"bücher{number}.example" for number in range(1000)])
    assert (len(subjects), left_out) == (30, 970)


def test_a_key_is_never_shown(server):
    async def scenario():
        lookups = Resolver([server.address]).lookups(10, 1, trace=True)
        chosen = [DnsList(DnsListEntry(f"{KEY}.zen.dq.spamhaus.net"), "addresses")]
        [result] = await check_address(lookups, chosen, ip_address("192.0.2.2"))
        assert sentence(result) == "zen.dq.spamhaus.net lists 192.0.2.2 (127.0.0.2)."
        assert [str(step) for step in lookups.trace] == ["2.2.0.192.zen.dq.spamhaus.net A: 127.0.0.2"]

    uvloop.run(scenario())
    assert DnsListEntry("short.combined.mail.abusix.zone").name == "combined.mail.abusix.zone"
    assert DnsListEntry("0123456789abcdef.bl.example").name == "bl.example"
    assert DnsListEntry("bl.spameatingmonkey.net").name == "bl.spameatingmonkey.net"


@pytest.mark.parametrize(
    "entry", ["", "a b.org", "a.org*2", "a.org=", "a.org=127.0.0", "a.org=127.0.0.[9..2]", "a.org=10.0.0.256"]
)
def test_a_wrong_entry_is_refused(entry):
    with pytest.raises(ValueError, match="expected"):
        DnsListEntry(entry)


def sentence(result):
    return CheckResult("client-list", result.outcome, result.reason).sentence
