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
helo_accept_junk_hosts = *
queue_only
acl_smtp_rcpt = rcpt
acl_smtp_data = data
{main}
begin acl
rcpt:
  # Verifying a signature would ask the resolver.
  warn control = dkim_disable_verify
{rcpt_acl}
  accept
data:
{data_acl}
  accept
begin authenticators
anyone:
  driver = plaintext
  public_name = PLAIN
  server_condition = yes
  server_set_id = $auth2
"""


class Exim:
    """A context manager. `main` joins its main configuration, and the others its DATA and RCPT ACLs."""

    def __init__(self, main, data_acl, rcpt_acl=""):
        need_root("to run Exim with a config of its own")
        if not PROGRAM.exists():
            pytest.skip(f"{PROGRAM} is absent; .ci/run unpacks it")
        self.folder = Path(tempfile.mkdtemp(prefix="exim-"))
        self.folder.chmod(0o755)
        (self.folder / "spool").mkdir()
        shutil.chown(self.folder / "spool", "Debian-exim", "Debian-exim")
        config = self.folder / "exim.conf"
        config.write_text(_CONFIG.format(folder=self.folder, main=main, data_acl=data_acl, rcpt_acl=rcpt_acl))
        self.command = [PROGRAM, "-C", config]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder, ignore_errors=True)

    def send(
        self,
        raw,
        log_in=False,
        sender=SENDER,
        recipients=(READER,),
        client="192.0.2.1",
        helo="client.example.org",
    ):
        """The reply to the message and, if it was accepted, the message as Exim has queued it."""
        hello = f"EHLO {helo}\r\n" + "AUTH PLAIN AGFubgBzZWNyZXQ=\r\n" * log_in
        rcpts = "".join(f"RCPT TO:<{recipient}>\r\n" for recipient in recipients)
        envelope = f"{hello}MAIL FROM:<{sender}>\r\n{rcpts}DATA\r\n"
        dialogue = envelope.encode() + stuffed(raw) + b"QUIT\r\n"
        # The client's address is only claimed: nothing connects to it, or looks it up.
        done = subprocess.run(
            [*self.command, "-oMa", client, "-bs"], input=dialogue, capture_output=True, timeout=60
        )
        assert b"\n354 " in done.stdout, done
        reply = done.stdout.decode().splitlines()[-2]
        queued = re.fullmatch(r"250 OK id=(\S+)", reply)
        return reply, queued and subprocess.check_output([*self.command, "-Mvc", queued[1]])
