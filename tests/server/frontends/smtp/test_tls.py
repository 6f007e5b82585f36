import os
import signal
import ssl

import pytest
import trustme

from tests.support.authority import issue
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.sink import Sink
from tests.support.smtp import Client, send, without_our_headers

NAME = "mx.example.test"
LARGE = message(("x" * 98 + "\n") * 20_000)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def listener(authority, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    authority.issue_cert(NAME).private_key_and_cert_chain_pem.write_to_path(folder / "cert.pem")
    with Daemon(folder, config={"server": {"tls_certificate": str(folder / "cert.pem")}}) as daemon:
        yield daemon


def test_starttls_forgets_what_came_before(listener, authority):
    context = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with Client(listener.port) as client:
        assert "STARTTLS" in client.offers
        assert client.ask("STARTTLS\r\nEHLO injected\r\nMAIL FROM:<>").startswith("220")
        client.start_tls(context, NAME)
        assert client.ask("MAIL FROM:<>") == "503 5.5.1 Say hello first"
        assert "STARTTLS" not in client.ask("EHLO again")
        assert client.ask("STARTTLS").startswith("503")
        assert client.send(LARGE).startswith("250")
        assert client.ask("QUIT").startswith("221")
    arrived = listener.delivered()[-1]
    assert b"with ESMTPS id" in arrived and without_our_headers(arrived) == LARGE


@pytest.mark.parametrize("instead", [b"", b"this is no handshake\r\n"])
def test_failed_handshake_harms_nobody_else(listener, instead):
    with Client(listener.port) as client:
        client.ask("STARTTLS")
        client.write(instead)
    assert send(listener.port, message()).startswith("250")


def test_worker_is_replaced_though_the_certificate_has_gone(tmp_path, authority):
    authority.issue_cert(NAME).private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "cert.pem")
    with Daemon(tmp_path, config={"server": {"tls_certificate": str(pem)}}) as daemon:
        pem.unlink()
        os.kill(daemon.children()[-1], signal.SIGKILL)
        daemon.wait_for_log("starting another")
        with Client(daemon.port) as client:
            assert "STARTTLS" in client.offers


def test_unusable_certificate_is_named(tmp_path):
    (tmp_path / "c.yaml").write_text(f"server: {{tls_certificate: {tmp_path}/absent.pem}}")
    places = ("--config", tmp_path / "c.yaml", "--state-dir", tmp_path, "--listen", f"unix:{tmp_path}/s")
    assert b"absent.pem" in mailguard("serve", *places, "--maildir", tmp_path / "m", succeed=False).stderr


@pytest.mark.parametrize("case", ["valid", "another name", "another authority", "no STARTTLS"])
def test_next_hop_is_verified(tmp_path, authority, case):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer = trustme.CA() if case == "another authority" else authority
    issuer.issue_cert("other.test" if case == "another name" else NAME).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    config = {"server": {"relay_tls": True, "relay_tls_ca": str(tmp_path / "ca.pem"), "relay_tls_name": NAME}}
    with (
        Sink(tls=None if case == "no STARTTLS" else context) as sink,
        Daemon(tmp_path, relay=sink.port, config=config) as daemon,
    ):
        reply = send(daemon.port, LARGE)
    if case == "valid":
        assert reply.startswith("250")
        assert [(got.tls, without_our_headers(got.data)) for got in sink.messages] == [(True, LARGE)]
    else:
        assert reply.startswith("451")
        assert ("STARTTLS" if case == "no STARTTLS" else "certificate verify failed") in daemon.log
        assert not any(command.startswith(b"MAIL") for command in sink.commands)


@pytest.mark.parametrize("named_in", ["the config", "the system's store"])
def test_ordinary_private_authority_is_trusted(tmp_path, named_in):
    issue(tmp_path, f"DNS:{NAME}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    server, env = {"relay_tls": True, "relay_tls_name": NAME}, {}
    if named_in == "the config":
        server["relay_tls_ca"] = str(tmp_path / "ca.pem")
    else:
        env["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
    with (
        Sink(tls=context) as sink,
        Daemon(tmp_path, relay=sink.port, config={"server": server}, env=env) as daemon,
    ):
        assert send(daemon.port, message()).startswith("250"), daemon.log
    assert [got.tls for got in sink.messages] == [True]
