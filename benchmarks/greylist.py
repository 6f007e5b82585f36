"""Prints the greylist's table in docs/reference/figures.md. Usage: python -m benchmarks.greylist"""

import asyncio
import contextlib
import os
import tempfile
import time
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from benchmarks.meter import peak_megabytes, row
from mailguard.config import Config
from mailguard.filter.throttle_upkeep import sweep_table
from mailguard.store.db.opening import open_database
from mailguard.store.throttle.client import TableClient
from mailguard.store.throttle.greylist import attempt_names, note_attempt
from mailguard.store.throttle.table import NAME

SENDERS, AT_ONCE, BETWEEN_SWEEPS, BETWEEN_ROWS = 1_000_000, 100, 25_000, 250_000


async def flood(config: Config) -> None:
    client, passed = TableClient(config), 0
    row("Senders", "Entries", "Files, MB", "Peak memory, MB", "CPU seconds", "Not noted")
    row(*["--:"] * 6)
    for done in range(AT_ONCE, SENDERS + 1, AT_ONCE):
        attempts = [
            attempt_names(
                IPv4Address(number << 8), "", f"sender{number}@example.org", ["reader@example.test"]
            )
            for number in range(done - AT_ONCE, done)
        ]
        asked = [client.ask(partial(note_attempt, names=names, delay_seconds=300)) for names in attempts]
        passed += (await asyncio.gather(*asked)).count(None)
        if done % BETWEEN_SWEEPS == 0:
            sweep_table(config)
        if done % BETWEEN_ROWS == 0:
            with contextlib.closing(open_database(config, NAME, create=False)) as database:
                [(entries,)] = database.query("SELECT count(*) FROM entries")
            size = sum(file.stat().st_size for file in config.state_dir.iterdir()) / 2**20
            figures = done, entries, size, peak_megabytes(os.getpid()), time.process_time(), passed
            row(*(f"{figure:,.0f}" for figure in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(flood(Config(state_dir=Path(folder))))
