"""Who can reach the protocols that have no authentication."""

import stat

import pytest

from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.milter import MilterClient
from tests.support.network import connect, free_port, is_listening, wait_until
from tests.support.shared import program
from tests.support.spamd import ask, request

CONFIG = {"server": {"trusted_networks": ["127.0.0.1"]}}


def assert_both_serve(milter, spamd):
    with MilterClient(milter) as client:
        assert client.send(message())[-1][0] == b"a"
    assert b"Spam: False" in ask(spamd, request("CHECK", message()))


@pytest.mark.parametrize("protocol", ["milter", "spamd"])
def test_public_listener_needs_trusted_networks(tmp_path, protocol):
    done = mailguard("serve", "--state-dir", tmp_path, f"--{protocol}=0.0.0.0:{free_port()}", succeed=False)
    assert b"server.trusted_networks" in done.stderr


def test_stranger_is_turned_away(daemon):
    with connect(daemon.milter, "127.0.0.9") as milter, connect(daemon.spamd, "127.0.0.9") as spamd:
        assert milter.recv(100) == b"" and spamd.recv(100).startswith(b"SPAMD/1.5 77 ")
    assert_both_serve(daemon.milter, daemon.spamd)


def test_unix_sockets_have_their_mode(tmp_path):
    milter, spamd = tmp_path / "milter", tmp_path / "spamd"
    options = (f"--milter=unix:{milter}", f"--spamd=unix:{spamd}")
    with Daemon(tmp_path, *options, smtp=False, config="server: {socket_mode: 600}") as daemon:
        assert {stat.S_IMODE(path.stat().st_mode) for path in (milter, spamd)} == {0o600}
        assert_both_serve(milter, spamd)
        assert "smtp" not in daemon.log


def test_socket_activation(tmp_path):
    milter, spamd = free_port(), tmp_path / "spamd"
    sockets = ["-l", f"127.0.0.1:{milter}", "-l", spamd, "--fdname=milter:spamd"]
    daemon = Daemon(tmp_path, smtp=False, wrapper=[program("systemd-socket-activate"), *sockets])
    daemon.launch()
    try:
        wait_until(lambda: is_listening(spamd))
        assert_both_serve(milter, spamd)
        assert daemon.stop() == 0
    finally:
        daemon.kill()
