"""Prints the PostgreSQL tables of docs/reference/figures.md. Usage: python -m benchmarks.shared_store"""

import argparse
import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from string import ascii_uppercase

from benchmarks.servers import default_settings
from benchmarks.streams import add_corpora_option, halves, unpack
from mailguard.core.verdict import Label
from mailguard.learning.training.trainer import open_trainer
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.recording import write_rows
from mailguard.store.db.database import NoStoreError
from mailguard.store.sent import SentMessage
from mailguard.store.snapshot import read_manifest, snapshot_dir
from tests.support.daemon import Daemon
from tests.support.network import wait_until
from tests.support.postgres import Postgres
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client

ROUNDS, MESSAGES_A_ROUND, SINGLE_LESSONS, DELAYS, BATCH = 7, 500, 100, 30, 200

Lessons = list[tuple[Label, bytes]]


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def processor_seconds(pids: Iterable[int]) -> float:
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    total = 0
    for task in tasks:
        with contextlib.suppress(OSError):
            total += int((task / "schedstat").read_text().split()[0])
    return total / 1e9


def entries(site: Site) -> int:
    with contextlib.suppress(NoStoreError), open_history(site.config) as history:
        return history.count(Query())
    return 0


def stored_bytes(site: Site, name: str, server: Postgres) -> int:
    """What the store takes, or the store and the history."""
    if not site.url:
        return sum(file.stat().st_size for file in site.state.glob(f"{name}.sqlite*"))
    database = site.url.rpartition("/")[2]
    return int(server.administer(f"SELECT pg_database_size('{database}')")[0][0])


def scoring_rate(site: Site, mail: list[bytes]) -> float:
    return len(mail) / seconds(lambda: [site.judge(raw) for raw in mail], time.process_time)


def relaying_rate(site: Site, daemon: Daemon, mail: list[bytes]) -> float:
    wanted, pids = entries(site) + len(mail), daemon.children()

    def relay() -> None:
        with Client(daemon.port) as client:
            for raw in mail:
                if not (reply := client.send(raw)).startswith("250"):
                    raise RuntimeError(reply)
        wait_until(lambda: time.sleep(0.2) or entries(site) >= wanted)

    return len(mail) / seconds(relay, lambda: processor_seconds(pids))


def in_turns(*measures: Callable[[], float]) -> list[float]:
    """The median of each, so that other load on the machine falls on all alike."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def learning(site: Site, bulk: Lessons, singles: Lessons, server: Postgres) -> dict[str, float]:
    empty = stored_bytes(site, "store", server)
    figures = {"Bulk `train`, lessons a second": len(bulk) / seconds(lambda: site.teach(*bulk))}
    figures["Store, bytes a lesson"] = (stored_bytes(site, "store", server) - empty) / len(bulk)
    taken = seconds(lambda: [site.teach(lesson) for lesson in singles])
    figures["Single lessons a second"] = len(singles) / taken

    def note_sent(batch: int) -> None:
        with open_trainer(site.config) as trainer:
            trainer.note_sent(
                [SentMessage(b"%d.%d@example.test" % (batch, n), "a@example.test") for n in range(BATCH)]
            )

    taken = seconds(lambda: [note_sent(batch) for batch in range(20)])
    return figures | {"Sent messages noted a second": 20 * BATCH / taken}


def recording(site: Site, mail: list[bytes], server: Postgres) -> dict[str, float]:
    rows = [
        site.history_rows(raw, sender="sender@example.org", recipients=("reader@example.test",))
        for raw in mail
    ]
    before = stored_bytes(site, "history", server)
    batches = [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]
    taken = seconds(lambda: [write_rows(site.config, batch) for batch in batches])
    return {
        "History entries written a second": len(rows) / taken,
        "History, bytes an entry": (stored_bytes(site, "history", server) - before) / len(rows),
    }


def delays(teacher: Site, others: list[Daemon], lessons: Lessons) -> list[float]:
    """From the start of a lesson until it is in the snapshot of every other host."""

    def stamp(state_dir: Path) -> str:
        with contextlib.suppress(FileNotFoundError):
            return read_manifest(snapshot_dir(state_dir)).stamp
        return ""

    def spread(*some: tuple[Label, bytes]) -> None:
        teacher.teach(*some)
        wait_until(lambda: all(stamp(other.state_dir) == stamp(teacher.state) for other in others))

    spread()
    return [seconds(lambda lesson=lesson: spread(lesson)) for lesson in lessons]


def run(archives: Path, scratch: Path, stack: contextlib.ExitStack) -> None:
    bulk, later = (
        [("spam" if is_spam else "ham", path.read_bytes()) for is_spam, path in half]
        for half in halves(unpack(archives, "spamassassin", scratch))
    )
    unseen = [raw for _, raw in later[SINGLE_LESSONS + DELAYS :]]
    sample = [b"\r\n".join([*raw.splitlines(), b""]) for raw in unseen[::5][:MESSAGES_A_ROUND]]
    server, sink = stack.enter_context(Postgres(durable=True)), stack.enter_context(Sink())
    sites = [Site(scratch / "sqlite"), Site(scratch / "postgresql", server.new_url())]

    def daemon(site: Site, folder: Path) -> Daemon:
        return stack.enter_context(Daemon(folder, relay=sink.port, config=site.file.read_text()))

    columns = [
        learning(site, bulk, later[:SINGLE_LESSONS], server) | recording(site, unseen, server)
        for site in sites
    ]
    daemons = [daemon(site, site.file.parent) for site in sites]
    table = {
        "Messages scored a CPU second": in_turns(*(lambda s=s: scoring_rate(s, sample) for s in sites)),
        "Messages scored, relayed and recorded a CPU second of the daemon": in_turns(
            *(lambda s=s, d=d: relaying_rate(s, d, sample) for s, d in zip(sites, daemons, strict=True))
        ),
        **{name: [column[name] for column in columns] for name in columns[0]},
    }
    others = [daemon(sites[1], scratch / name) for name in ("second", "third")]
    waits = delays(sites[1], others, later[SINGLE_LESSONS : SINGLE_LESSONS + DELAYS])
    print("| | Measure | SQLite | PostgreSQL | Ratio |\n|---|---|--:|--:|--:|")
    for letter, (name, (alone, shared)) in zip(ascii_uppercase, table.items(), strict=False):
        print(f"| {letter} | {name} | {alone:,.0f} | {shared:,.0f} | {shared / alone:.2f} |")
    for name, wait in (("median", statistics.median(waits)), (f"longest of {DELAYS}", max(waits))):
        print(f"| | Seconds until two other hosts have a lesson, {name} | | {wait:.2f} | |")
    print_needs(dict(zip(ascii_uppercase, (shared for _, shared in table.values()), strict=False)))


def print_needs(row: dict[str, float]) -> None:
    """What follows from the PostgreSQL column, by the letters of its rows."""
    print("\n| Need | Worked out as | 10 million a day | 100 million a day |\n|---|---|--:|--:|")
    columns = []
    for daily in (10**7, 10**8):
        peak = 3 * daily / 86400
        columns.append(
            {
                "Messages a second at the peak | P = 3 × a day's ÷ 86,400": f"{peak:,.0f}",
                "Busy cores, over all hosts | P ÷ B": f"{peak / row['B']:.1f}",
                "Share of the store's lock, for lessons | P ÷ 1,000 ÷ E": f"{peak / 1000 / row['E']:.0%}",
                "Share of the store's lock, for sent mail | P ÷ 10 ÷ F": f"{peak / 10 / row['F']:.0%}",
                "Store, at 100,000 lessons | 100,000 × D": f"{row['D'] / 1e4:.1f} GB",
                "Share of the history's lock | P ÷ G": f"{peak / row['G']:.0%}",
                "History written at the peak | P × H": f"{peak * row['H'] / 1e6:.0f} MB/s",
                "History of 14 days | 14 × a day's × H": f"{14 * daily * row['H'] / 1e9:,.0f} GB",
            }
        )
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    with default_settings(), tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        run(parser.parse_args().corpora, Path(scratch), stack)


if __name__ == "__main__":
    main()
