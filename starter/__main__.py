"""`make starter`: writes mailguard/scoring/fitted. With --measure, prints the figures instead."""

import argparse
import tempfile
from pathlib import Path

import msgspec

from benchmarks.streams import add_corpora_option
from mailguard.scoring.blend import Fitted
from mailguard.scoring.starter import FITTED
from starter.build import build, build_without_starter
from starter.measure import measure
from starter.sources import STREAMS, read_all

parser = argparse.ArgumentParser(prog="python -m starter", description=__doc__)
add_corpora_option(parser)
parser.add_argument("--into", type=Path, default=FITTED, help="another folder to write to")
parser.add_argument(
    "--measure",
    nargs="*",
    choices=sorted(set(STREAMS.values())),
    help="the sources to leave out in turn, or all",
)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    mail = read_all(options.corpora, Path(scratch))
if options.measure is not None:
    measure(mail, options.measure or list(dict.fromkeys(STREAMS.values())))
else:
    words, blend = build(mail)
    fitted = msgspec.json.encode(Fitted(blend, build_without_starter(mail)))
    options.into.mkdir(exist_ok=True)
    words.save(options.into)
    (options.into / "blend.json").write_bytes(msgspec.json.format(fitted) + b"\n")
