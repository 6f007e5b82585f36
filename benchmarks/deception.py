"""How much of the present-day spam each sign of deception finds, and how much good mail the signs mark."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.streams import FOREIGN, STREAMS, add_corpora_option, files, unpack
from mailguard.config import Config
from mailguard.core.codes import SIGNS
from mailguard.core.envelope import Envelope
from mailguard.core.signs import show_deception
from mailguard.core.verdict import DECEPTION
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine

PRESENT_DAY = ("nvdimm", "driverdev")
ALL_STREAMS = (*PRESENT_DAY, "usrp", "notices", *STREAMS, FOREIGN)


def signs_in(engine: Engine, paths: list[Path]) -> Iterator[set[str]]:
    for result in engine.judge_all(Mail(Envelope(), path.read_bytes()) for path in paths):
        yield {found.outcome for found in result.checks if found.check == DECEPTION}


def share(count: int, among: int) -> str:
    return f"{count} ({count / among:.2%})" if count else "0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    parser.add_argument("--unpacked", type=Path, help="a folder in which the streams are, or are to stay")
    parser.add_argument("--list", action="store_true", help="name each good message that has a sign")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.unpacked or Path(scratch)
        streams = {name: unpack(options.corpora, name, folder) for name in ALL_STREAMS}
        engine = Engine(Config(state_dir=Path(scratch, "state")))
        good = [path for stream in streams.values() for path in files(stream, False)]
        columns = {f"{name} spam": list(signs_in(engine, files(streams[name], True))) for name in PRESENT_DAY}
        columns["All good mail"] = list(signs_in(engine, good))
    print("| Sign | Strength |", " | ".join(f"{name} ({len(mail):,})" for name, mail in columns.items()), "|")
    print("|---" * (len(columns) + 2) + "|")
    for name, sign in SIGNS.items():
        shares = [share(sum(name in found for found in mail), len(mail)) for mail in columns.values()]
        print(f"| `{name}` | {sign.strength} |", " | ".join(shares), "|")
    marked = [share(sum(map(show_deception, mail)), len(mail)) for mail in columns.values()]
    print("| Marked by signs | |", " | ".join(marked), "|")
    for path, found in zip(good, columns["All good mail"], strict=True):
        if found and options.list:
            print(path, *sorted(found))


if __name__ == "__main__":
    main()
