"""A private Dovecot on loopback, with LMTP and IMAP."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.network import free_port, wait_until
from tests.support.shared import need_root, program

PASSWORD = "secret"
VERSIONS = ("2.3", "2.4")
# .ci/unpack-trixie puts Debian 13's /usr there, and its programs run with that laid over ours.
_UNPACKED_2_4 = Path("/var/cache/mailguard-ci/dovecot-2.4/usr")
_MOUNT_2_4 = f"""
mount -t overlay -o lowerdir={_UNPACKED_2_4}:/usr overlay /usr &&
mount --bind {_UNPACKED_2_4}/lib/dovecot /usr/lib/dovecot && exec "$@"
"""
_PROGRAMS = {"dovecot": "sbin", "doveadm": "bin", "doveconf": "bin", "sievec": "bin"}
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = lmtp imap
listen = 127.0.0.1
hostname = imap.example.test
postmaster_address = postmaster@example.test
sendmail_path = /bin/false
ssl = no
mail_fsync = never
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
}}
service anvil {{
  chroot =
}}
"""
_CONFIG_OF = {
    "2.3": """
disable_plaintext_auth = no
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
""",
    "2.4": """\
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
auth_allow_cleartext = yes
mail_driver = maildir
mail_path = ~/Maildir
passdb passwd-file {{
  passwd_file_path = {folder}/users
}}
userdb passwd-file {{
  passwd_file_path = {folder}/users
}}
namespace inbox {{
  inbox = yes
}}
""",
}


class Dovecot:
    """A context manager. LMTP is on `lmtp_port` and the socket `lmtp_socket`, IMAP on `imap_port`.

    `users` maps each address to its extra passwd-file fields. `config` is added to dovecot.conf, and may be
    set until it is entered. With `env`, the names of Dovecot's programs mean this instance's.
    """

    def __init__(self, users, config="", version="2.3"):
        need_root("to start Dovecot")
        if version == "2.4" and not _UNPACKED_2_4.exists():
            pytest.skip("Dovecot 2.4 is not unpacked; .ci/run does that")
        self.users, self.config, self.version = users, config, version
        self.lmtp_port, self.imap_port = free_port(), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.folder.chmod(0o755)
        self.config_file = self.folder / "dovecot.conf"
        self.lmtp_socket = self.folder / "run/lmtp"
        self.env = {**os.environ, "PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        (self.folder / "bin").mkdir()
        for name in _PROGRAMS:
            self._write_command(name)
        self._write_config()

    def __enter__(self):
        (self.folder / "home").mkdir()
        shutil.chown(self.folder / "home", "nobody", "nogroup")
        (self.folder / "users").write_text(
            "".join(
                f"{user}:{{PLAIN}}{PASSWORD}:nobody:nogroup::{self.maildir(user).parent}::{extra}\n"
                for user, extra in self.users.items()
            )
        )
        self._write_config()
        self.process = subprocess.Popen(["dovecot", "-F"], env=self.env)
        # It says so once all its ports are open.
        wait_until(lambda: "starting up" in self.log or self.process.poll() is not None, lambda: self.log)
        assert self.process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, commands):
        subprocess.run(commands, shell=True, check=True, env=self.env)

    def finish(self, commands):
        """Run a recipe's last commands, and outwait their reload, which ends the sessions that it meets."""
        reloads = self.log.count("SIGHUP received")
        self.run(commands)
        wait_until(lambda: self.log.count("SIGHUP received") > reloads, lambda: self.log)
        self.run("doveadm service status >/dev/null")

    def _write_config(self):
        text = (_CONFIG_OF[self.version] + _CONFIG).format(**vars(self))
        self.config_file.write_text(f"{text}{self.config}\n")

    def _write_command(self, name):
        command = [program(name)]
        if self.version == "2.4":
            command = [
                program("unshare"),
                "-m",
                "sh",
                "-c",
                _MOUNT_2_4,
                "-",
                f"/usr/{_PROGRAMS[name]}/{name}",
            ]
        path = self.folder / "bin" / name
        path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} -c {self.config_file} "$@"\n')
        path.chmod(0o755)

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def maildir(self, user):
        return self.folder / "home" / user / "Maildir"

    def messages(self, user, folder=""):
        """The files in the user's inbox, or in a folder such as ".Junk", oldest first."""
        files = [path for part in ("new", "cur") for path in (self.maildir(user) / folder / part).glob("*")]
        return [path.read_bytes() for path in sorted(files, key=lambda path: path.stat().st_mtime_ns)]
