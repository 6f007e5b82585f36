"""How much of the present-day spam each sign of deception finds, and how much good mail the signs mark."""

import argparse
import json
import tempfile
from collections import Counter
from itertools import starmap
from pathlib import Path

from benchmarks.streams import FOREIGN, STREAMS, Stream, add_corpora_option, files, unpack
from mailguard.config import load_config
from mailguard.core.addresses import domain_of
from mailguard.core.codes import SIGNS
from mailguard.core.envelope import Envelope
from mailguard.core.signs import show_deception
from mailguard.core.verdict import DECEPTION
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.message.headers.senders import addressees
from mailguard.message.parsed import ParsedMessage

PRESENT_DAY = ("nvdimm", "driverdev")
ALL_STREAMS = (*PRESENT_DAY, "usrp", "notices", *STREAMS, FOREIGN)


def signs_in(stream: Stream, folder: Path) -> dict[Path, set[str]]:
    """As found by an untrained site, whose domain is the one that the stream is most often addressed to."""
    named = (addressees(ParsedMessage(path.read_bytes()).fields) for _, path in stream[::10])
    commonest = Counter(domain_of(address) for addresses in named for address in addresses).most_common(1)
    settings = {"state_dir": str(folder / "state"), "server": {"local_domains": list(dict(commonest))}}
    (config := folder / "mailguard.yaml").write_text(json.dumps(settings))
    results = Engine(load_config(config)).judge_all(Mail(Envelope(), path.read_bytes()) for _, path in stream)
    return {
        path: {found.outcome for found in result.checks if found.check == DECEPTION}
        for (_, path), result in zip(stream, results, strict=True)
    }


def share(count: int, among: int) -> str:
    return f"{count} ({100 * count / among:.2g}%)" if count else "0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    parser.add_argument("--unpacked", type=Path, help="a folder in which the streams are, or are to stay")
    parser.add_argument("--list", action="store_true", help="name each good message that has a sign")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.unpacked or Path(scratch)
        streams = {name: unpack(options.corpora, name, folder) for name in ALL_STREAMS}
        signs = {
            path: found
            for stream in streams.values()
            for path, found in signs_in(stream, Path(scratch)).items()
        }
    good = [path for stream in streams.values() for path in files(stream, False)]
    columns = {f"{name} spam": [signs[path] for path in files(streams[name], True)] for name in PRESENT_DAY}
    columns["All good mail"] = [signs[path] for path in good]
    print("| Sign | Strength |", " | ".join(f"{name} ({len(mail):,})" for name, mail in columns.items()), "|")
    print("|---" * (len(columns) + 2) + "|")
    absent = []
    for name, sign in SIGNS.items():
        counts = [(sum(name in found for found in mail), len(mail)) for mail in columns.values()]
        if any(count for count, _ in counts):
            print(f"| `{name}` | {sign.strength} |", " | ".join(starmap(share, counts)), "|")
        else:
            absent.append(f"`{name}`")
    marked = [share(sum(map(show_deception, mail)), len(mail)) for mail in columns.values()]
    print("| Marked by signs | |", " | ".join(marked), "|")
    print("\nNever seen:", ", ".join(absent))
    for path in good if options.list else ():
        if signs[path]:
            print(path, *sorted(signs[path]))


if __name__ == "__main__":
    main()
