import socket
import stat

import pytest

from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import need_root, program
from tests.support.smtp import Client, send


@pytest.mark.parametrize(
    ("written", "mode"), [("", 0o660), ("0666", 0o666), ("600", 0o600), ("'0660'", 0o660)]
)
def test_unix_socket_mode(tmp_path, written, mode):
    path, config = tmp_path / "s", f"server: {{socket_mode: {written}}}" if written else ""
    with Daemon(tmp_path, "--listen", f"unix:{path}", smtp=False, config=config):
        assert stat.S_IMODE(path.stat().st_mode) == mode
        assert send(path, message()).startswith("250")
    assert not path.exists()


def test_unix_socket_owner(tmp_path):
    need_root("to give a socket away")
    path = tmp_path / "s"
    with Daemon(tmp_path, "--lmtp", f"unix:{path}", config={"server": {"socket_owner": "nobody:nogroup"}}):
        assert (path.owner(), path.group()) == ("nobody", "nogroup")


def test_only_a_dead_socket_is_replaced(tmp_path):
    path, precious = tmp_path / "s", tmp_path / "precious"
    precious.write_text("kept")
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    with Daemon(tmp_path, "--lmtp", f"unix:{path}") as daemon:
        for taken in (f"unix:{path}", f"unix:{precious}", f"127.0.0.1:{daemon.port}"):
            places = ("--state-dir", tmp_path / "other", "--maildir", daemon.maildir)
            done = mailguard("serve", *places, "--listen", taken, succeed=False)
            assert f"cannot listen for smtp on {taken}: Address already in use" in done.stderr.decode()
        assert is_listening(path) and precious.read_text() == "kept"


def test_socket_activation(tmp_path):
    port, path = free_port(), tmp_path / "lmtp"
    wrapper = [
        program("systemd-socket-activate"),
        "-l",
        f"127.0.0.1:{port}",
        "-l",
        path,
        "--fdname=smtp:lmtp",
    ]
    daemon = Daemon(tmp_path, wrapper=wrapper)
    daemon.launch()
    try:
        wait_until(lambda: is_listening(path))
        assert send(port, message()).startswith("250")
        with Client(path, hello="LHLO") as client:
            assert client.send(message()).startswith("250")
        assert not is_listening(daemon.port)
        assert daemon.stop() == 0
        assert path.exists()
    finally:
        daemon.kill()
