"""A private Exim that is spoken to on its standard input. It has no routers, so mail stays in its spool."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.shared import need_root
from tests.support.smtp import READER, SENDER, stuffed

# Exim and Postfix conflict as packages, so .ci/run unpacks Exim here.
PROGRAM = Path(os.environ.get("MAILGUARD_TEST_EXIM", "/var/cache/mailguard-ci/exim/usr/sbin/exim4"))
_CONFIG = """
primary_hostname = mx.example.test
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
keep_environment =
tls_advertise_hosts =
host_lookup =
queue_only
acl_smtp_rcpt = accept
acl_smtp_data = data
{main}
begin acl
data:
{data_acl}
  accept
begin authenticators
anyone:
  driver = plaintext
  public_name = PLAIN
  server_condition = yes
"""


class Exim:
    """A context manager. `main` joins its main configuration, and `data_acl` its DATA ACL."""

    def __init__(self, main, data_acl):
        need_root("to run Exim with a config of its own")
        if not PROGRAM.exists():
            pytest.skip(f"{PROGRAM} is absent; .ci/run unpacks it")
        self.folder = Path(tempfile.mkdtemp(prefix="exim-"))
        self.folder.chmod(0o755)
        (self.folder / "spool").mkdir()
        shutil.chown(self.folder / "spool", "Debian-exim", "Debian-exim")
        config = self.folder / "exim.conf"
        config.write_text(_CONFIG.format(folder=self.folder, main=main, data_acl=data_acl))
        self.command = [PROGRAM, "-C", config]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder, ignore_errors=True)

    def send(self, raw, log_in=False):
        """The reply to the message and, if it was accepted, the message as Exim has queued it."""
        hello = "EHLO client.example.org\r\n" + "AUTH PLAIN AGFubgBzZWNyZXQ=\r\n" * log_in
        envelope = f"{hello}MAIL FROM:<{SENDER}>\r\nRCPT TO:<{READER}>\r\nDATA\r\n"
        dialogue = envelope.encode() + stuffed(raw) + b"QUIT\r\n"
        done = subprocess.run([*self.command, "-bs"], input=dialogue, capture_output=True, timeout=60)
        assert b"\n354 " in done.stdout, done
        reply = done.stdout.decode().splitlines()[-2]
        queued = re.fullmatch(r"250 OK id=(\S+)", reply)
        return reply, queued and subprocess.check_output([*self.command, "-Mvc", queued[1]])
