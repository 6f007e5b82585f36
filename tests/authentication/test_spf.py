from ipaddress import ip_address

import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rdatatype
import pytest
import uvloop
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mailguard.authentication.dns import Resolver
from mailguard.authentication.spf import MAX_QUERIES, check_spf
from mailguard.authentication.spf_record import MacroValues, SpfPermanentError, parse_record
from tests.support.dns import DnsServer, Forwarder, ScriptedServer, SilentServer, txt
from tests.support.shared import shared_path

ZONE = {
    "example.org": txt("v=spf1 ip4:192.0.2.0/24 -all"),
    "xn--bcher-kva.example": txt("v=spf1 +all"),
    "broken.example": txt("v=spf1 +all ip4:192.0.2"),
    "wide.example": txt("v=spf1 " + " ".join(f"include:{n}.wide.example" for n in range(10)) + " ~all"),
    "*.wide.example": txt("v=spf1 -all"),
    "greedy.example": txt("v=spf1 " + " ".join(f"mx:{n}.greedy.example" for n in range(10)) + " -all"),
    **{f"{n}.greedy.example": [f"MX 1 {n}-{m}.example." for m in range(10)] for n in range(10)},
}


@pytest.fixture(scope="module")
def server():
    with DnsServer(ZONE) as server:
        yield server


def check(server, client, sender, helo="mail.example", seconds=10):
    async def one():
        resolver = Resolver([server.address])
        try:
            lookups = resolver.lookups(seconds, MAX_QUERIES)
            return await check_spf(lookups, ip_address(client), sender, helo, explain=True)
        finally:
            resolver.close()

    return uvloop.run(one())


def as_name(text):
    return dns.name.Name([label.encode() for label in text.rstrip(".").split(".") if label] + [b""])


def as_rdata(kind, value):
    if kind == "TXT":
        strings = [value] if isinstance(value, str) else value
        text = " ".join(txt(string.encode("latin-1")).removeprefix("TXT ") for string in strings or [""])
    elif kind == "MX":
        text = f"{value[0]} {as_name(value[1])}"
    else:
        text = as_name(value).to_text() if kind in ("PTR", "CNAME") else value
    return dns.rdata.from_text("IN", kind, text)


def suite_server(zone_data):
    """Serves the suite's zones, which no real server would load. Its TIMEOUT is given as SERVFAIL."""
    zone = {name.lower().rstrip("."): entries for name, entries in zone_data.items()}

    def replies(packet):
        reply = dns.message.make_response(dns.message.from_wire(packet), recursion_available=True)
        name, asked = reply.question[0].name, reply.question[0].rdtype.name

        def add(kind, value):
            reply.find_rrset(reply.answer, name, 1, dns.rdatatype.from_text(kind), create=True).add(
                as_rdata(kind, value), 300
            )

        for _ in range(5):
            entries = zone.get(b".".join(name.labels[:-1]).decode().lower())
            records = [pair for entry in entries or () if entry != "TIMEOUT" for pair in entry.items()]
            if not (alias := dict(records).get("CNAME")):
                break
            add("CNAME", alias)
            name = as_name(alias)
        # The suite has its SPF records stand for TXT records where it names none.
        source = "SPF" if asked == "TXT" and "TXT" not in dict(records) else asked
        values = [value for kind, value in records if kind == source and value != "NONE"]
        for value in values:
            add(asked, value)
        if entries is None:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        elif not values and "TIMEOUT" in entries:
            reply.set_rcode(dns.rcode.SERVFAIL)
        return [reply.to_wire(want_shuffle=False)]

    return ScriptedServer(replies)


def test_the_whole_rfc_7208_suite():
    count, wrong = 0, {}
    for scenario in yaml.safe_load_all(shared_path("suites/rfc7208-tests.yml").read_bytes()):
        with suite_server(scenario["zonedata"]) as server:
            for name, case in scenario["tests"].items():
                count += 1
                found = check(server, case["host"], case["mailfrom"], case["helo"])
                allowed = case["result"] if isinstance(case["result"], list) else [case["result"]]
                explanation = found.explanation or "DEFAULT"
                if found.result not in allowed or case.get("explanation", explanation) != explanation:
                    wrong[name] = found
    assert wrong == {}
    assert count == 203


def test_the_result_says_why(server):
    assert tuple(map(str, check(server, "::ffff:192.0.2.9", "ann@Example.ORG.")[:4])) == (
        "pass",
        "example.org",
        "mailfrom",
        "The SPF record of example.org allows 192.0.2.9 to send its mail (ip4:192.0.2.0/24).",
    )
    assert str(check(server, "192.0.2.9", "ann@broken.example").reason) == (
        "SPF for broken.example is broken: the record of broken.example has the invalid term ip4:192.0.2."
    )


def test_the_null_sender_is_checked_by_its_helo_name(server):
    assert check(server, "203.0.113.1", "", "example.org")[:3] == ("fail", "example.org", "helo")


def test_a_domain_in_unicode(server):
    assert check(server, "203.0.113.1", "jörg@Bücher.example")[:2] == ("pass", "xn--bcher-kva.example")


@pytest.mark.parametrize(
    "sender", ["example.org", "a@", "a@x\r\n.example", "a@" + "b." * 5000, "a@192.0.2.1"]
)
def test_a_sender_without_a_domain(server, sender):
    assert check(server, "192.0.2.9", sender)[:2] == ("none", "")


def test_slow_includes_are_fetched_side_by_side(server):
    with Forwarder(server, delay=0.2) as slow:
        assert check(slow, "192.0.2.9", "ann@wide.example", seconds=2).result == "softfail"


def test_the_dearest_record_fits_the_budget(server):
    assert check(server, "192.0.2.9", "ann@greedy.example").result == "fail"


def test_silence_is_a_temporary_error():
    with SilentServer() as silent:
        assert check(silent, "192.0.2.9", "ann@example.org", seconds=0.05).result == "temperror"


PIECES = [
    " ",
    " a",
    " mx",
    " ip4",
    " ip6",
    " exists:",
    " exp=",
    ":",
    "/",
    ".org",
    "%",
    "%{",
    "}",
    "%{L1r-}",
    "0",
    "::",
]


@given(st.lists(st.sampled_from(PIECES)), st.text())
def test_any_record_is_refused_or_gives_names_that_fit(pieces, local_part):
    try:
        record = parse_record(("v=spf1 " + "".join(pieces)).encode())
    except SpfPermanentError as error:
        assert str(error).isprintable()
        return
    values = MacroValues(ip_address("::1"), local_part * 50, "a.example", "helo", "a.example", "unknown")
    assert all(len(values.expand_name(directive.domain)) <= 253 for directive in record.directives)
