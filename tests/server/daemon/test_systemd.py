import os
import re
import socket
import subprocess
import sys

import pytest

from mailguard.cli import COMMANDS
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.network import is_listening
from tests.support.shared import PROJECT, need_root, program


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    mailguard("units", folder)
    return folder


def test_units_are_valid(written):
    for folder in (PROJECT / "systemd", written):
        units = [path for path in folder.iterdir() if path.suffix != ".sysusers"]
        assert len(units) == 4
        command = [program("systemd-analyze"), "verify", "--recursive-errors=no", *units]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["mailguard.service", "mailguard-retrain.service"])
def test_services_are_confined(written, name):
    command = [program("systemd-analyze"), "security", "--offline=true", written / name]
    report = subprocess.check_output(command, text=True)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_written_unit_starts_this_installation(written):
    command = re.search(r"^ExecStart=(.*) serve$", (written / "mailguard.service").read_text(), re.M)[1]
    assert (
        subprocess.check_output(f"{command} --version", shell=True, env={}) == mailguard("--version").stdout
    )


def test_manual_page_has_every_command():
    page = subprocess.check_output([sys.executable, PROJECT / "packaging/manual_page.py"], text=True)
    assert set(re.findall(r"^\.SS mailguard (\S+)", page, re.M)) == set(COMMANDS)


def test_edited_unit_is_not_overwritten_unasked(tmp_path):
    (unit := tmp_path / "mailguard.service").write_text("mine")
    assert b"--force" in mailguard("units", tmp_path, succeed=False).stderr
    assert unit.read_text() == "mine"
    mailguard("units", tmp_path, "--force")
    assert unit.read_bytes() in mailguard("units").stdout


def test_user_is_created(written, tmp_path):
    need_root("to run systemd-sysusers")
    (tmp_path / "etc").mkdir()
    subprocess.run(
        [program("systemd-sysusers"), "--root", tmp_path, written / "mailguard.sysusers"], check=True
    )
    assert (tmp_path / "etc/passwd").read_text().startswith("mailguard:")


def test_systemd_is_told_each_state(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(os.fspath(tmp_path / "notify"))
        manager.settimeout(30)

        def next_state():
            while (state := manager.recv(200).split()[0]) == b"WATCHDOG=1":
                pass
            return state

        daemon = Daemon(tmp_path, env={"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "2000000"})
        daemon.launch()
        try:
            assert next_state() == b"READY=1"
            assert is_listening(daemon.port)
            assert [manager.recv(200), manager.recv(200)] == [b"WATCHDOG=1"] * 2
            for config in ("", "not: valid"):
                daemon.reload(config)
                assert [next_state(), next_state()] == [b"RELOADING=1", b"READY=1"]
            daemon.process.terminate()
            assert next_state() == b"STOPPING=1"
        finally:
            daemon.kill()
