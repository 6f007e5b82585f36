"""Starts the servers that a benchmark measures, all on loopback."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from unittest import mock

from benchmarks.peers import wait_for_port
from tests.support.dns import EmptyServer


@contextlib.contextmanager
def default_settings() -> Iterator[None]:
    """Commands started in the block read no config of the machine's, and do not ask its resolver."""
    with (
        EmptyServer() as resolver,
        mock.patch.dict(os.environ, MAILGUARD_CONFIG=os.devnull, MAILGUARD_DNS_SERVERS=resolver.address),
    ):
        yield


@contextlib.contextmanager
def server(port: int, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):
        try:
            wait_for_port(port, process)
            yield process
        finally:
            process.terminate()
