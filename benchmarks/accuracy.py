"""Prints the tables of the classics, the other filters and the categories. Run it with `make accuracy`.

The default scorer was fitted on these streams, so `starter/measure.py` measures that.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks import mailing_lists, peers
from benchmarks.streams import (
    STREAMS,
    Stream,
    add_corpora_option,
    halves,
    unpack,
)
from mailguard.cli.evaluation.metrics import Ranking


def mailguard(*arguments: object) -> list[dict]:
    """The lines of JSON that the real command prints with its default settings."""
    with tempfile.NamedTemporaryFile(suffix=".yaml") as empty:
        command = [sys.executable, "-m", "mailguard", *map(str, arguments), "--config", empty.name]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=tempfile.gettempdir()).stdout
    return [json.loads(line) for line in output.splitlines()] if "--json" in arguments else []


def train_options(lessons: Stream) -> list[str]:
    return [f"--{'spam' if is_spam else 'ham'}={path}" for is_spam, path in lessons]


def ranking(stream: Stream, scores: Sequence[float]) -> Ranking:
    return Ranking([is_spam for is_spam, _ in stream], scores)


def print_table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in (heads, *rows)]
    print(f"## {title}\n", lines[0], "|---" * len(heads) + "|", *lines[1:], "", sep="\n", flush=True)


class Benchmark:
    def __init__(self, archives: Path, scratch: Path, kept: Path) -> None:
        self.scratch, self.kept = scratch, kept
        self.streams = {name: unpack(archives, name, scratch) for name in STREAMS}

    def evaluate(self, name: str, *options: object) -> list[dict]:
        return mailguard("evaluate", "--index", self.scratch / name / "index", "--json", *options)[0][
            "scorers"
        ]

    def peer_scores(
        self, key: str, peer: type[peers.Peer], run: Callable[[peers.Peer], list[float]]
    ) -> list[float]:
        file = self.kept / f"{key}.json"
        if not file.exists():
            print(f"Running {key}", file=sys.stderr)
            with peer() as started:
                file.write_text(json.dumps(run(started)))
        return json.loads(file.read_text())

    def replay(self) -> None:
        found = [self.evaluate(name, "--scorer", "all") for name in STREAMS]
        rows = [
            [f"mailguard `{same[0]['scorer']}`"]
            + [f"{one['roca_error']:.3f} / {one['spam_missed_at_tenth_percent']:.1f}" for one in same]
            for same in zip(*found, strict=True)
            if same[0]["scorer"] != "corrected"
        ]
        for title, peer in peers.PEERS.items():
            cells = []
            for name, stream in self.streams.items():
                if peer.missing():
                    cells.append("not installed")
                    continue
                scores = self.peer_scores(f"{title}-{name}", peer, lambda p, s=stream: peers.replay(p, s))
                ranked = ranking(stream, scores)
                cells.append(f"{ranked.error():.3f} / {ranked.spam_missed(0.1):.1f}")
            rows.append([title, *cells])
        print_table("Replay", ["Filter", *STREAMS], rows)

    def categories(self) -> None:
        earlier, later = halves(mailing_lists.by_list(self.streams["spamassassin"], self.scratch / "lists"))
        rows = []
        for title, most in (("All", len(earlier)), ("50", 50), ("10", 10)):
            with tempfile.TemporaryDirectory(dir=self.scratch) as state:
                mailguard("train", "--state-dir", state, *mailing_lists.train_options(earlier, most))
                lines = mailguard("check", "--json", "--state-dir", state, *(path for _, path in later))
            rates = mailing_lists.rates(
                [name for name, _ in later], [line.get("category", "") for line in lines]
            )
            rows.append([title, *(f"{rate:.0f}%" for rate in rates)])
        print_table(
            "Categories", ["Lessons for each list", "All mail sorted right", "Recall", "Precision"], rows
        )


def main() -> None:
    tables = ("replay", "categories")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=tables, help="print just this table")
    add_corpora_option(parser)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the peers' scores here, and reuse them"
    )
    options = parser.parse_args()
    if peers.Bogofilter.missing():
        parser.error("bogofilter-bdb is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        kept = options.keep or Path(scratch)
        kept.mkdir(parents=True, exist_ok=True)
        benchmark = Benchmark(options.corpora, Path(scratch), kept)
        for table in options.only or tables:
            getattr(benchmark, table)()


if __name__ == "__main__":
    main()
