"""The next hop trusts us, so it must never hear of a stranger's foreign recipient."""

import socket
from ipaddress import ip_address

import pytest

from mailguard.config.endpoint import Endpoint
from mailguard.config.server import ServerSettings
from mailguard.core.addresses import parse_ip
from mailguard.core.errors import MailguardError
from mailguard.server.daemon.listeners import PROTOCOLS, SMTP, check_exposure
from mailguard.server.frontends.client import Client as Connection
from tests.support.command import mailguard
from tests.support.mail import message
from tests.support.smtp import Client

STRANGER = "127.0.0.2"
CONFIG = {"server": {"trusted_networks": ["127.0.0.1"], "local_domains": ["Kite.test", "straße.test"]}}


@pytest.fixture
def stranger(proxy, sink):
    with Client(proxy.port, source=STRANGER) as client:
        yield client


@pytest.mark.parametrize(
    "argument",
    [
        "<a@far.example>",
        "<a@sub.kite.test>",
        "<a@kite.test.far.example>",
        "<a@notkite.test>",
        "<a@kite.test.>",
        "<a@\u212aite.test>",
        "<a@strasse.test>",
        "<a%far.example@kite.test>",
        "<far.example!a@kite.test>",
        "<a@far.example@kite.test>",
        '<"a@far.example"@kite.test>',
        '<"a%far.example"@kite.test>',
        '<"far.example!a"@kite.test>',
        '<"a\\@far.example"@kite.test>',
        '<"a@far.example">',
        "<@kite.test:a@far.example>",
        "<@far.example:a@kite.test>",
        "<a@far.example,b@kite.test>",
        "<a@far.example(@kite.test>",
        "<far::a@kite.test>",
        "<a@[127.0.0.1]>",
        "<a@localhost>",
        "<a>",
        "<@kite.test>",
        "<postmaster@far.example>",
        "<a@kite.test> <b@far.example>",
        "<a@kite.test> XRCPTFORWARD=x",
        "a@far.example",
        "<<a@far.example>>",
        "<a@kite.test <b@far.example>>",
        '<"<a@kite.test>" <b@far.example>>',
        "<b@far.example (<a@kite.test>)>",
        "<<b@far.example><a@kite.test>>",
        "<Name <a%far.example@kite.test>>",
        "<a@kite.test>\t<b@far.example>",
    ],
)
def test_stranger_cannot_relay(stranger, sink, argument):
    stranger.ask("MAIL FROM:<a@kite.test>")
    assert stranger.ask(f"RCPT TO:{argument}").startswith("5")
    assert stranger.ask("DATA").startswith("503")
    assert not any(command.startswith(b"RCPT") for command in sink.commands)


@pytest.mark.parametrize(
    "address",
    [
        "a@kite.test",
        "O'Neil+x@KITE.TEST",
        '"a b"@kite.test',
        "PostMaster",
        "ü@straße.test",
        "a@xn--strae-oqa.test",
    ],
)
def test_stranger_can_write_to_local_domains(stranger, sink, address):
    assert stranger.send(message(), recipients=[address]).startswith("250")
    assert sink.messages[0].xforward == [b"XFORWARD ADDR=127.0.0.2 HELO=client.example.org SOURCE=REMOTE"]


def test_next_hop_gets_only_the_part_of_a_named_address_that_was_checked(stranger, sink):
    assert stranger.send(message(), recipients=['"b@far.example" <a@kite.test>']).startswith("250")
    assert sink.messages[0].rcpts == [b"RCPT TO:<a@kite.test>"]


def test_foreign_recipient_cannot_ride_in_a_pipelined_batch(stranger, sink):
    stranger.write(b"MAIL FROM:<>\r\nRCPT TO:<a@kite.test>\r\nRCPT TO:<b@far.example>\r\nDATA\r\n")
    assert [stranger.reply()[:3] for _ in range(4)] == ["250", "250", "554", "354"]
    stranger.ask(".")
    assert sink.messages[0].rcpts == [b"RCPT TO:<a@kite.test>"]


def test_xforward_is_for_trusted_clients(stranger, client):
    assert "XFORWARD" in client.offers and "XFORWARD" not in stranger.offers
    assert stranger.ask("XFORWARD ADDR=127.0.0.1").startswith("550")
    assert client.send(message(), recipients=["a%b@far.example"]).startswith("250")


def test_stranger_cannot_use_lmtp(proxy):
    with Client(proxy.lmtp_port, hello=None, source=STRANGER) as client:
        assert client.greeting.startswith("421 4.7.1")
        assert client.reply() == ""


def test_loopback_is_trusted_by_default_only_on_a_loopback_listener():
    with socket.socket() as sock:
        assert Connection(sock, parse_ip("::ffff:127.0.0.1"), local_listener=True).is_trusted(
            ServerSettings()
        )
        assert not Connection(sock, ip_address("127.0.0.1"), local_listener=False).is_trusted(
            ServerSettings()
        )


# The console has a secret of its own.
@pytest.mark.parametrize(
    "protocol", [one for one in PROTOCOLS if one.name != "http"], ids=lambda one: one.name
)
@pytest.mark.parametrize("address", ["0.0.0.0:2525", "[::]:2525", "mx.example.test:2525"])
def test_public_listener_needs_rules(protocol, address):
    with pytest.raises(MailguardError, match="local_domains" if protocol is SMTP else "trusted_networks"):
        check_exposure(protocol, Endpoint(address), ServerSettings())


@pytest.mark.parametrize(
    ("option", "config", "complaint"),
    [
        ("--listen", "", "open relay"),
        ("--listen", "server: {trusted_networks: [0.0.0.0/0]}", "open relay"),
        ("--listen", "server: {trusted_networks: ['::/0']}", "open relay"),
        ("--listen", "server: {local_domains: ['*']}", "without wildcards"),
        ("--lmtp", "server: {local_domains: [kite.test]}", "no authentication"),
    ],
)
def test_daemon_refuses_to_start(tmp_path, option, config, complaint):
    (tmp_path / "c.yaml").write_text(config)
    places = ("--config", tmp_path / "c.yaml", "--state-dir", tmp_path, "--maildir", tmp_path / "mail")
    # No interface has this address, so even a broken guard exposes nothing.
    done = mailguard("serve", *places, option, "192.0.2.1:2525", succeed=False)
    assert complaint in done.stderr.decode()
