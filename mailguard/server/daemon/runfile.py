"""Tells commands where the last daemon listened and delivered, as its options may not be in any file."""

import contextlib
from pathlib import Path

import msgspec

from mailguard.config import Config
from mailguard.config.endpoint import RelayEndpoint
from mailguard.core.statedir import make_private_dir, replace_durably

_FILE_NAME = "daemon.json"


class RunFile(msgspec.Struct):
    http: str
    relay: str
    maildir: str
    version: int = 1

    def applied_to(self, config: Config) -> Config:
        """The config, delivering where the daemon does."""
        relay, maildir = RelayEndpoint(self.relay), Path(self.maildir) if self.maildir else None
        server = msgspec.structs.replace(config.server, relay=relay, maildir=maildir)
        return msgspec.structs.replace(config, server=server)


def write_run_file(config: Config, http: str) -> None:
    server = config.server
    relay = str(server.relay)
    if server.relay.path:
        relay = relay.removesuffix(server.relay.path) + str(Path(server.relay.path).absolute())
    run_file = RunFile(http, relay, str(server.maildir.absolute()) if server.maildir else "")
    with (
        contextlib.suppress(OSError),
        replace_durably(make_private_dir(config.state_dir) / _FILE_NAME) as file,
    ):
        file.write(msgspec.json.encode(run_file))


def read_run_file(config: Config) -> RunFile | None:
    try:
        return msgspec.json.decode((config.state_dir / _FILE_NAME).read_bytes(), type=RunFile)
    except (OSError, msgspec.DecodeError):
        return None
