"""A private clamd, which knows one harmless signature of our own."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.files import with_file
from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import program

MARKER = b"Harmless words that the scanner of the mailguard tests takes for a virus."
NAME = "Mailguard.Test.Marker.UNOFFICIAL"
INFECTED = with_file("notes.bin", MARKER)
MAX_STREAM_BYTES = 2 * 1024 * 1024


class Clamd:
    """A context manager. It listens at `address`, a Unix socket, and on `port`."""

    def __init__(self, settings=""):
        self.settings = settings
        self.program, self.port = program("clamd"), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="clamd-"))
        self.address = f"unix:{self.folder}/socket"

    def __enter__(self):
        (self.folder / "own.ndb").write_text(f"{NAME.removesuffix('.UNOFFICIAL')}:0:*:{MARKER.hex()}\n")
        # Links that show this domain and lead to another set off the heuristic for phishing.
        (self.folder / "own.pdb").write_text("H:bank.example.com\n")
        (self.folder / "clamd.conf").write_text(
            f"Foreground yes\nDatabaseDirectory {self.folder}\nTemporaryDirectory {self.folder}\n"
            f"LocalSocket {self.folder}/socket\nTCPAddr 127.0.0.1\nTCPSocket {self.port}\n"
            f"StreamMaxLength {MAX_STREAM_BYTES}\n{self.settings}\n"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (log := self.folder / "log").open("wb") as output:
            command = [self.program, "-c", self.folder / "clamd.conf"]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        wait_until(lambda: is_listening(self.port) and is_listening(self.folder / "socket"), log.read_text)

    def stop(self):
        self.process.kill()
        self.process.wait()
