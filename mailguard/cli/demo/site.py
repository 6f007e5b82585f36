"""A private mailguard in one folder: its state, its daemon and the Maildir that it delivers to."""

import contextlib
import json
import os
import re
import smtplib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any, NamedTuple

from mailguard.cli.demo.material import RECIPIENT
from mailguard.core.errors import MailguardError

HOST = "127.0.0.1"
_PATIENCE_SECONDS = 60


class Outcome(NamedTuple):
    fate: str
    """delivered, tagged, held, rejected or deferred."""
    evidence: str
    """The X-Mailguard header of the delivered file, or the SMTP reply."""
    authentication: str = ""
    """Its Authentication-Results header."""
    signs: str = ""
    """Its X-Mailguard-Deception header."""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
        return port


class Site:
    def __init__(self, folder: Path, dns_server: str) -> None:
        self.folder, self.dns_server = folder, dns_server
        self.maildir = folder / "Maildir"
        # A file of its own keeps the machine's config out.
        config = folder / "mailguard.yaml"
        config.write_text(
            "server: {hostname: mx.example.org}\n"
            f"dns:\n  servers: [{dns_server}]\n"
            # The forgery that it is shown would become a lesson.
            "learning: {self_start: false}\n"
        )
        self._settings = ["--config", str(config), "--state-dir", str(folder / "state")]

    def train(self, spam: Path, ham: Path) -> None:
        self._run("train", "--spam", str(spam), "--ham", str(ham))

    def ask(self, command: str, *arguments: Path | str) -> list[dict[str, Any]]:
        """What `check`, `explain` or `stats` answers in JSON."""
        output = self._run(command, "--json", *map(str, arguments))
        return [json.loads(part) for part in (output.splitlines() if command == "check" else [output])]

    def console_link(self) -> str:
        return self._run("console").decode().strip()

    @contextlib.contextmanager
    def serving(self, *options: str) -> Iterator[int]:
        """Run the daemon for the length of the block. Gives its SMTP port."""
        port, log = free_port(), self.folder / "daemon.log"
        command = self._command(
            "serve", "--listen", f"{HOST}:{port}", "--maildir", str(self.maildir), *options
        )
        with log.open("wb") as output:
            daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not _answers(port):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise MailguardError(
                        f"the demo's daemon did not start:\n{log.read_text(errors='replace')}"
                    )
                time.sleep(0.05)
            yield port
        finally:
            daemon.terminate()
            try:
                daemon.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                daemon.kill()
                daemon.wait()

    def send(self, port: int, raw: bytes, sender: str = "sender@example.net", origin: str = "") -> Outcome:
        """`origin` is an address to name as the client, as a mail server in front would."""
        before = set(self.maildir.glob("new/*"))
        with smtplib.SMTP(HOST, port, "demo.example.net", _PATIENCE_SECONDS) as client:
            try:
                client.ehlo()
                if origin:
                    client.docmd("XFORWARD", f"ADDR={origin}")
                client.mail(sender)
                client.rcpt(RECIPIENT)
                code, text = client.data(re.sub(rb"\r?\n", b"\r\n", raw))
            except smtplib.SMTPResponseException as refusal:
                code, text = refusal.smtp_code, os.fsencode(refusal.smtp_error)
        if code != 250 or b"Quarantined" in text:
            fate = "held" if code == 250 else "rejected" if code >= 500 else "deferred"
            return Outcome(fate, f"{code} {os.fsdecode(text)}")
        if not (arrived := set(self.maildir.glob("new/*")) - before):
            raise MailguardError(f"the daemon accepted a message that is not in {self.maildir}")
        headers = BytesHeaderParser().parsebytes(arrived.pop().read_bytes())
        fate = "tagged" if headers["X-Spam-Flag"] else "delivered"
        evidence, signs = f"X-Mailguard: {headers['X-Mailguard']}", headers.get("X-Mailguard-Deception", "")
        return Outcome(fate, evidence, headers["Authentication-Results"], signs)

    def _command(self, *arguments: str) -> list[str]:
        # -P keeps the working folder's files from standing in for modules.
        return [sys.executable, "-P", "-m", "mailguard", *arguments, *self._settings]

    def _run(self, *arguments: str) -> bytes:
        done = subprocess.run(self._command(*arguments), stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise MailguardError(
                f"the demo's `{arguments[0]}` failed:\n{done.stderr.decode(errors='replace')}"
            )
        return done.stdout


def _answers(port: int) -> bool:
    try:
        with smtplib.SMTP(HOST, port, "demo.example.net", _PATIENCE_SECONDS):
            return True
    except OSError:
        return False
