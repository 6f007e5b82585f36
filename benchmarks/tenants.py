"""Prints the table on judging with many tenants in docs/reference/figures.md."""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.accuracy import print_table
from benchmarks.people import refit, teach
from benchmarks.streams import Stream, add_corpora_option, halves, unpack
from mailguard.config import Config, load_config
from mailguard.config.tenants import owner_of
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.list_entries import ListEntries

NAMES = [f"client{number}" for number in range(500)]
LESSONS_EACH, MESSAGES, ROUNDS = 10, 1000, 7


def microseconds(configs: list[Config], stream: Stream) -> list[str]:
    """The best of some rounds, taken in turn. Each message is for the next tenant."""
    raws = [path.read_bytes() for _, path in stream[:MESSAGES]]
    envelopes = [Envelope(recipients=(f"ann@{NAMES[at % len(NAMES)]}.example",)) for at in range(len(raws))]
    engines, best = list(map(Engine, configs)), [float("inf")] * len(configs)
    for _ in range(ROUNDS):
        for place, engine in enumerate(engines):
            started = time.process_time()
            for envelope, raw in zip(envelopes, raws, strict=True):
                engine.judge(Mail(envelope, raw))
            best[place] = min(best[place], time.process_time() - started)
    return [f"{1e6 * seconds / len(raws):.0f} µs" for seconds in best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    parser.add_argument("--url", help="An empty PostgreSQL database, in place of SQLite.")
    options = parser.parse_args()
    # As the daemon does.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as name:
        earlier, later = halves(unpack(options.corpora, "spamassassin", Path(name)))
        site = {"state_dir": f"{name}/state", "store.url": options.url, "store.agreement": "false"}
        tenants = {tenant: {"domains": [f"{tenant}.example"]} for tenant in NAMES}
        configs = [load_config(Path(os.devnull), site | more) for more in ({}, {"tenants": tenants})]
        teach(configs[1], earlier)
        rows = [["None", *microseconds(configs, later)]]
        for number, tenant in enumerate(NAMES):
            teach(configs[1], later[MESSAGES + 3 * number :][:LESSONS_EACH], owner_of(tenant))
        with open_trainer(configs[1]) as trainer, trainer.changing():
            for tenant in NAMES:
                ListEntries(trainer.store.database).add(owner_of(tenant), "blocked.example", "block")
        refit(configs[1])
        rows.append([f"{LESSONS_EACH} lessons and a list", *microseconds(configs, later)])
    print_table("Tenants", ["Each tenant's own", "Without `tenants`", f"With {len(NAMES)}"], rows)


if __name__ == "__main__":
    main()
