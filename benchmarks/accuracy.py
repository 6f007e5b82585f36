"""Prints the accuracy tables of docs/reference/figures.md. Run it with `make accuracy`."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks import mailing_lists, peers
from benchmarks.streams import (
    FOREIGN,
    STREAMS,
    Stream,
    add_corpora_option,
    files,
    halves,
    html_ham,
    padded,
    split_at,
    ten_to_one,
    unpack,
)
from mailguard.cli.evaluation.metrics import Ranking
from mailguard.config.filter import FilterSettings

SETTINGS = FilterSettings()
BOGOFILTER_HAM_BELOW, BOGOFILTER_SPAM_ABOVE = 0.45, 0.99
CUTOFFS = (0.5, SETTINGS.spam_above, 0.99, 0.999, 0.9999, 0.99999)
PLACEMENTS = {
    "before": "Own ham before spam",
    "after": "Own ham after spam",
    "hidden": "Own ham hidden in spam",
}


def mailguard(*arguments: object, python: object = sys.executable) -> list[dict]:
    """The lines of JSON that the real command prints with its default settings."""
    with tempfile.NamedTemporaryFile(suffix=".yaml") as empty:
        command = [str(python), "-m", "mailguard", *map(str, arguments), "--config", empty.name]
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
        self.foreign = unpack(archives, FOREIGN, scratch)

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
        intervals = ["{:.3f} to {:.3f}".format(*scorers[0]["roca_error_interval"]) for scorers in found]
        print_table("Replay", ["Filter", *STREAMS], [*rows, ["95% interval of `corrected`", *intervals]])

    def foreign_replay(self) -> None:
        [found] = self.evaluate(FOREIGN)
        cells = [f"{found['roca_error']:.2f}", f"{found['ham_marked']:.1f}%", f"{found['recall']:.0f}%"]
        print_table(
            "Another language", ["Stream", "(1-ROCA)%", "Ham marked", "Spam caught"], [[FOREIGN, *cells]]
        )

    def unfamiliar(self) -> None:
        newsletters, rows = html_ham(self.streams["spamassassin"]), []
        cases = {name: (stream, set()) for name, stream in self.streams.items()}
        cases["spamassassin, less its HTML ham"] = self.streams["spamassassin"], set(newsletters)
        for title, (stream, withheld) in cases.items():
            lessons, later = (
                [one for one in part if one[1] not in withheld] for part in split_at(stream, 70)
            )
            with tempfile.TemporaryDirectory(dir=self.scratch) as state:
                mailguard("train", "--state-dir", state, *train_options(lessons))
                bulk = "" if title == "spamassassin" else _marked(state, newsletters)
                own = _marked(state, files(later, False)), _marked(state, files(later, True))
                rows.append([title, _marked(state, files(self.foreign, False)), bulk, *own])
        print_table(
            "Unfamiliar mail", ["Lessons", "Turkish ham", "HTML ham", "Later ham", "Later spam"], rows
        )

    def cutoffs(self) -> None:
        rankings = []
        for name, stream in self.streams.items():
            verdicts = self.evaluate(name, "--scores", self.scratch / "scores")[0]["confusion"]
            start = verdicts["ham"]["untrained"] + verdicts["spam"]["untrained"]
            scores = list(map(float, (self.scratch / "scores").read_text().split()[1::2]))
            rankings.append(ranking(stream[start:], scores[start:]))
        rows = [
            [str(cutoff)]
            + [
                "{} ({:.2f}%) / {:.1f}%".format((r.ham >= cutoff).sum(), *r.rates_at(cutoff))
                for r in rankings
            ]
            for cutoff in CUTOFFS
        ]
        print_table(
            "Cutoffs", ["Cutoff", *STREAMS], [*rows, ["Ham judged", *(str(len(r.ham)) for r in rankings)]]
        )
        rows = [
            [f"{bands[0].low:g} to {bands[0].high:g}"]
            + [f"{b.mean_score:.3f} / {b.spam / (b.spam + b.ham):.3f} ({b.spam + b.ham})" for b in bands]
            for bands in zip(*(ranked.bands() for ranked in rankings), strict=True)
        ]
        print_table("Calibration", ["Score", *STREAMS], rows)

    def mistakes(self) -> None:
        ours = [f"{self.evaluate(name, '--feedback', 'mistakes')[0]['roca_error']:.3f}" for name in STREAMS]
        theirs = []
        for name, stream in self.streams.items():
            scores = self.peer_scores(
                f"bogofilter-mistakes-{name}",
                peers.Bogofilter,
                lambda peer, stream=stream: peers.replay(peer, stream, _bogofilter_erred),
            )
            theirs.append(f"{ranking(stream, scores).error():.3f}")
        print_table(
            "Teaching only mistakes", ["Filter", *STREAMS], [["mailguard", *ours], ["bogofilter", *theirs]]
        )

    def later_mail(self) -> None:
        columns = []
        for name, stream in self.streams.items():
            earlier, later = halves(stream)
            checks = {"As it came": later}
            stranger = self.streams[STREAMS[1] if name == STREAMS[0] else STREAMS[0]]
            for at in ("before", "after"):
                folder = self.scratch / f"stranger-{at}" / name
                checks[f"Others' prose {at} spam"] = padded(later, at, folder, stranger)
            checks |= {title: padded(later, at, self.scratch / at / name) for at, title in PLACEMENTS.items()}
            column = self._train_then_check(earlier, checks)
            column |= self._train_then_check(ten_to_one(earlier, True), {"Ten spam to one ham": later})
            column |= self._train_then_check(ten_to_one(earlier, False), {"Ten ham to one spam": later})
            lessons = padded(earlier, "before", self.scratch / "taught" / name)
            lessons = [pair[at % 2] for at, pair in enumerate(zip(earlier, lessons, strict=True))]
            column |= self._train_then_check(
                lessons, {"Own ham before spam, and in half the spam lessons": checks[PLACEMENTS["before"]]}
            )
            columns.append(column)
        rows = [[*row, *(column[row] for column in columns)] for row in columns[0]]
        print_table("Train, then check later mail", ["Case", "Filter", *STREAMS], rows)

    def _train_then_check(self, lessons: Stream, checks: dict[str, Stream]) -> dict[tuple[str, str], str]:
        cells = {}
        with tempfile.TemporaryDirectory(dir=self.scratch) as state, peers.Bogofilter() as bogofilter:
            mailguard("train", "--state-dir", state, *train_options(lessons))
            for is_spam in (True, False):
                bogofilter.learn_files(files(lessons, is_spam), is_spam)
            for title, stream in checks.items():
                paths = [path for _, path in stream]
                ours = [line["score"] for line in mailguard("check", "--json", "--state-dir", state, *paths)]
                for who, scores, cutoff in (
                    ("mailguard", ours, SETTINGS.spam_above),
                    ("bogofilter", bogofilter.score_files(paths), BOGOFILTER_SPAM_ABOVE),
                ):
                    cells[title, who] = _cell(ranking(stream, scores), cutoff)
        return cells

    def upgrade(self, older: Path) -> None:
        columns = []
        for stream in self.streams.values():
            (earlier, later), cells = halves(stream), []
            with tempfile.TemporaryDirectory(dir=self.scratch) as state:
                mailguard("train", "--state-dir", state, *train_options(earlier), python=older)
                for python in (older, sys.executable):
                    lines = mailguard(
                        "check", "--json", "--state-dir", state, *(path for _, path in later), python=python
                    )
                    cells.append(
                        _cell(ranking(later, [line["score"] for line in lines]), SETTINGS.spam_above)
                    )
            columns.append(cells)
        rows = zip(("The older release", "This one"), *columns, strict=True)
        print_table("An older store", ["Checked by", *STREAMS], rows)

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


def _cell(ranked: Ranking, cutoff: float) -> str:
    return "{:.3f} / {:.2f} / {:.0f}".format(ranked.error(), *ranked.rates_at(cutoff))


def _marked(state: str, paths: Sequence[Path]) -> str:
    lines = mailguard("check", "--json", "--state-dir", state, *paths)
    return f"{100 * sum(line['verdict'] == 'spam' for line in lines) / len(lines):.1f}%"


def _bogofilter_erred(is_spam: bool, score: float) -> bool:
    return score < BOGOFILTER_SPAM_ABOVE if is_spam else score > BOGOFILTER_HAM_BELOW


def main() -> None:
    tables = ("replay", "foreign_replay", "cutoffs", "unfamiliar", "later_mail", "mistakes", "categories")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=tables, help="print just this table")
    add_corpora_option(parser)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the peers' scores here, and reuse them"
    )
    parser.add_argument(
        "--older", type=Path, metavar="PYTHON", help="also try a store of the release that this runs"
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
        if options.older:
            benchmark.upgrade(options.older.absolute())


if __name__ == "__main__":
    main()
