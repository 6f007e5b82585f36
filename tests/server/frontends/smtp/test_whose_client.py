"""Behind a load balancer or a port forwarder, the client is known or unknown, and never this host."""

import contextlib
import random
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from mailguard.cli.doctor.connections import check_listeners
from mailguard.config.server import Network, ServerSettings
from mailguard.core.errors import MailguardError
from mailguard.filter.checks.check import Mail
from mailguard.filter.checks.origin import Origin, origin_of
from mailguard.message.headers.received import outside_hop
from mailguard.message.parsed import ParsedMessage
from mailguard.server.frontends import client as accepted
from mailguard.server.frontends.proxy_header import VERSION_2_SIGNATURE
from tests.support.daemon import Daemon
from tests.support.envelopes import envelope_of
from tests.support.haproxy import haproxy
from tests.support.mail import message
from tests.support.network import connect, free_port
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import READER, Client

PROXY, FRIEND, STRANGER, OTHER_PROXY = "127.0.0.5", "127.0.0.6", "127.0.0.7", "127.0.0.8"
ABROAD = ["somebody@elsewhere.example"]
VERSIONS = pytest.mark.parametrize("version", ["v1", "v2"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Both proxies are trusted, as is likely where a whole network is, but only one is known as a proxy."""
    folder, others = (
        tmp_path_factory.mktemp("proxied"),
        {name: free_port() for name in ("lmtp", "milter", "spamd")},
    )
    server = {
        "trusted_networks": [PROXY, FRIEND, OTHER_PROXY],
        "local_domains": ["example.test"],
        "proxies": dict.fromkeys(("listen", *others), PROXY),
        **{name: f"127.0.0.1:{port}" for name, port in others.items()},
    }
    config = {"server": server, "limits": {"connections_per_client": 3}}
    with Sink() as sink, Daemon(folder, relay=sink.port, config=config) as daemon:
        routes = {
            "v1": (daemon.port, f"source {PROXY} send-proxy"),
            "v2": (daemon.port, f"source {PROXY} send-proxy-v2 proxy-v2-options crc32c"),
            "unasked-v1": (daemon.port, f"source {OTHER_PROXY} send-proxy"),
            "unasked-v2": (daemon.port, f"source {OTHER_PROXY} send-proxy-v2"),
            "forwarder": (daemon.port, ""),
            **{name: (port, f"source {PROXY} send-proxy-v2") for name, port in others.items()},
            **{
                f"unasked-{name}": (port, f"source {OTHER_PROXY} send-proxy") for name, port in others.items()
            },
        }
        with haproxy(folder, **routes) as ports:
            yield SimpleNamespace(sink=sink, daemon=daemon, ports=ports)


def answer(port, source, data):
    with connect(port, source) as sock, sock.makefile("rb") as file, contextlib.suppress(ConnectionError):
        sock.sendall(data)
        return file.read()
    return b""


@VERSIONS
def test_a_stranger_gets_none_of_the_proxys_rights(site, version):
    with Client(site.ports[version], source=STRANGER) as client:
        assert client.ask(f"XFORWARD ADDR={FRIEND}").startswith("550")
        assert client.send(message(), recipients=ABROAD).startswith("554 5.7.1")
        client.ask("RSET")
        assert client.send(message()).startswith("250")
        assert client.ask(f"PROXY TCP4 {FRIEND} 127.0.0.1 1 25").startswith("421")
    assert f"ADDR={STRANGER} ".encode() in site.sink.messages[-1].xforward[0]
    assert f"([{STRANGER}])".encode() in site.sink.messages[-1].data


@VERSIONS
def test_a_trusted_client_keeps_its_rights(site, version):
    with Client(site.ports[version], source=FRIEND) as client:
        assert client.ask("XFORWARD ADDR=192.0.2.1").startswith("250")
        assert client.send(message(), recipients=ABROAD).startswith("250")


def test_connections_are_counted_for_each_named_client(site):
    with contextlib.ExitStack() as stack:
        sources = ["127.0.0.20"] * 4 + ["127.0.0.21"]
        clients = [stack.enter_context(Client(site.ports["v2"], None, source)) for source in sources]
        assert [client.greeting[:3] for client in clients] == ["220", "220", "220", "421", "220"]


def test_the_other_listeners_admit_only_a_trusted_named_client(site):
    ping = b"PING SPAMC/1.5\r\n\r\n"
    assert b"PONG" in answer(site.ports["spamd"], FRIEND, ping)
    assert b"PONG" not in answer(site.ports["spamd"], STRANGER, ping)
    assert b"PONG" not in answer(site.ports["unasked-spamd"], STRANGER, ping)
    for route, source, code in ("lmtp", FRIEND, b"220"), ("lmtp", STRANGER, b"421"):
        with connect(site.ports[route], source) as sock:
            assert sock.recv(3) == code
    negotiation = b"\0\0\0\x0dO\0\0\0\x06\0\0\x01\xff\0\0\0\0"
    with connect(site.ports["milter"], FRIEND) as sock:
        sock.sendall(negotiation)
        assert sock.recv(5) == negotiation[:5]
    assert answer(site.ports["milter"], STRANGER, negotiation) == b""
    assert not answer(site.ports["unasked-milter"], STRANGER, negotiation).startswith(negotiation[:5])


@VERSIONS
def test_a_header_that_was_not_asked_for_ends_the_connection_without_a_refusal(site, version):
    said = answer(site.ports[f"unasked-{version}"], STRANGER, b"")
    assert [line[:3] for line in said.splitlines()] in ([b"421"], [b"220", b"421"])
    site.daemon.wait_for_log(f"{OTHER_PROXY} sent a PROXY header, but is not in server.proxies")


@pytest.mark.parametrize(
    ("header", "client"),
    [
        (b"PROXY UNKNOWN\r\n", "[UNAVAILABLE]"),
        (VERSION_2_SIGNATURE + b"\x20\0\0\0", "[UNAVAILABLE]"),
        (b"PROXY TCP4 127.0.0.1 127.0.0.1 1 25\r\n", "[UNAVAILABLE]"),
        (b"PROXY TCP6 2001:db8::1 ::1 1 25\r\n", "IPv6:2001:db8::1"),
        (b"PROXY TCP6 ::ffff:192.0.2.1 ::1 1 25\r\n", "192.0.2.1"),
    ],
    ids=["unknown", "local", "loopback", "ipv6", "mapped"],
)
def test_whom_a_header_names(site, header, client):
    talk = (
        f"EHLO a\r\nMAIL FROM:<>\r\nRCPT TO:<{ABROAD[0]}>\r\nRCPT TO:<{READER}>\r\nDATA\r\n\r\n.\r\nQUIT\r\n"
    )
    assert b"554 5.7.1 Relay access denied" in answer(site.daemon.port, PROXY, header + talk.encode())
    assert f"ADDR={client} ".encode() in site.sink.messages[-1].xforward[0]


def test_a_proxy_that_sends_no_valid_header_is_not_served(site):
    for data in (b"EHLO example.org\r\n", b"PROXY TCP4 x y 1 2\r\n", b"PROXY " + b"x" * 200):
        assert answer(site.daemon.port, PROXY, data) == b""


def test_no_header_of_version_2_is_a_fault(site):
    chance = random.Random(0)
    for _ in range(200):
        body = bytes(
            chance.choices([0, 0, 0, 1, 2, 3, 5, 0x20, 0x21, 0xFF], k=chance.choice([3, 15, 20, 42, 220]))
        )
        kind = bytes([chance.choice([0x20, 0x21, 0x22]), chance.choice([0, 0x11, 0x21, 0x31, 0x41])])
        said = answer(
            site.daemon.port, PROXY, VERSION_2_SIGNATURE + kind + len(body).to_bytes(2) + body + b"QUIT\r\n"
        )
        assert said[:3] in (b"", b"220")
    assert "Traceback" not in site.daemon.log


def test_a_port_forwarders_client_is_unknown_here_and_to_the_next_hop(site):
    with Client(site.ports["forwarder"], None, STRANGER) as client:
        client.ask("EHLO [127.0.0.1]")
        assert client.send(message()).startswith("250")
    delivered = site.sink.messages[-1]
    assert b"ADDR=[UNAVAILABLE] " in delivered.xforward[0]
    assert outside_hop(ParsedMessage(delivered.data).fields, ()).ip is None


def test_an_unknown_client_is_neither_checked_by_its_address_nor_taken_for_ours(tmp_path):
    assert (
        origin_of(Mail(envelope_of("smtp", arrival="direct"), message()), Site(tmp_path).config) == Origin()
    )


def test_another_hosts_loopback_is_not_ours():
    settings = ServerSettings(trusted_networks=(Network("127.0.0.1"), Network("10.0.0.0/8")))
    client = accepted.Client(None, ip_address("10.0.0.5"), False)
    client.name_by_proxy(ip_address("127.0.0.1"))
    assert (client.is_trusted(settings), client.address(settings)) == (False, "")


def test_a_listener_on_loopback_trusts_no_client_of_a_proxy_and_doctor_reaches_it(tmp_path):
    server = {"proxies": {"listen": "127.0.0.1"}, "local_domains": ["example.test"]}
    with Daemon(tmp_path, config={"server": server}) as daemon:
        said = answer(daemon.port, None, b"PROXY TCP4 127.0.0.1 127.0.0.1 1 25\r\nEHLO a\r\nQUIT\r\n")
        assert answer(daemon.port, None, b"EHLO example.org\r\n") == b""
        daemon.wait_for_log("sent no valid PROXY header")
        assert b"250-PIPELINING" in said and b"XFORWARD" not in said
        config = Site(tmp_path / "doctor", server=server | {"listen": f"127.0.0.1:{daemon.port}"}).config
        assert ["answering on" in str(finding) for finding in check_listeners(config)] == [True]


@pytest.mark.parametrize(
    ("proxies", "problem"), [({"listen": "0.0.0.0/0"}, "open relay"), ({"lmtp": PROXY}, "would be refused")]
)
def test_settings_that_cannot_be_meant_are_refused(tmp_path, proxies, problem):
    with pytest.raises(MailguardError, match=problem):
        Site(tmp_path, server={"proxies": proxies, "local_domains": ["example.test"]})
