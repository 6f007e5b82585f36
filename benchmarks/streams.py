"""The corpora as streams of files, and the variations of them that accuracy is measured on."""

import argparse
import base64
import email
import email.policy
import html
import quopri
import random
import re
import tarfile
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Literal

from mailguard.cli.evaluation.stream import read_index
from mailguard.message.features.passages import BODY, passages_of
from mailguard.message.parsed import ParsedMessage

STREAMS = ("spamassassin", "enron-farmer", "enron-kaminski")
FOREIGN = "turkish"
PADDING_BYTES, PROSE_WORDS = 3072, 300

Stream = list[tuple[bool, Path]]
"""Whether each message is spam, and its file."""
Placement = Literal["before", "after", "hidden"]

_AS_WRITTEN = email.policy.compat32.clone(max_line_length=None)


def add_corpora_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpora", type=Path, default=Path("../shared/corpora"), help="the archives' folder"
    )


def unpack(archives: Path, name: str, folder: Path) -> Stream:
    if not (folder / name / "index").exists():
        if not (archive := archives / f"{name}.tar.xz").exists():
            raise SystemExit(f"{archives} has no {archive.name}; name its folder with --corpora")
        with tarfile.open(archive) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)
    return read_index(folder / name / "index")


def by_label(stream: Stream, folder: Path) -> list[object]:
    """The options of `train` that teach this stream, from a folder for each class."""
    for label in ("spam", "ham"):
        (folder / label).mkdir(parents=True)
        for number, path in enumerate(files(stream, label == "spam")):
            (folder / label / f"{number:06}").hardlink_to(path)
    return ["--spam", folder / "spam", "--ham", folder / "ham"]


def halves(stream: Stream) -> tuple[Stream, Stream]:
    return stream[: len(stream) // 2], stream[len(stream) // 2 :]


def split_at(stream: Stream, percent: int) -> tuple[Stream, Stream]:
    return stream[: len(stream) * percent // 100], stream[len(stream) * percent // 100 :]


def html_ham(stream: Stream) -> list[Path]:
    """In the spamassassin stream, nearly all of it is newsletters."""
    return [path for path in files(stream, False) if ParsedMessage(path.read_bytes()).pages]


def files(stream: Stream, is_spam: bool) -> list[Path]:
    return [path for label, path in stream if label == is_spam]


def ten_to_one(stream: Stream, mostly_spam: bool) -> Stream:
    """All of one class, and an even sample of the other that is a tenth its size."""
    many, others = files(stream, mostly_spam), files(stream, not mostly_spam)
    few = len(many) // 10
    kept = {*many, *(others[at * len(others) // few] for at in range(few))}
    return [(is_spam, path) for is_spam, path in stream if path in kept]


def padded(stream: Stream, placement: Placement, folder: Path, donor: Stream | None = None) -> Stream:
    """Each spam gets 3 KB of the donor's ham, or else of this stream's own."""
    # Only what means the same in any charset, and in HTML.
    text = b" ".join(_words(donor or stream, rb"[^<>&\x80-\xff]+"))
    starts = _starts(len(text) - PADDING_BYTES)
    return _padded(stream, placement, folder, (text[at : at + PADDING_BYTES].split() for at in starts))


def padded_with_prose(stream: Stream, placement: Placement, folder: Path) -> Stream:
    """A milder kind: fewer words of its own ham, without the numbers, addresses and marks."""
    words = _words(stream, rb"[A-Za-z']+[.,;?!]?")
    starts = _starts(len(words) - PROSE_WORDS)
    return _padded(stream, placement, folder, (words[at : at + PROSE_WORDS] for at in starts))


def _starts(below: int) -> Iterator[int]:
    return map(random.Random(0).randrange, repeat(below))


def _padded(stream: Stream, placement: Placement, folder: Path, paddings: Iterator[list[bytes]]) -> Stream:
    folder.mkdir(parents=True, exist_ok=True)
    for path in files(stream, True):
        (folder / path.name).write_bytes(_pad(path.read_bytes(), next(paddings), placement))
    return [(is_spam, folder / path.name if is_spam else path) for is_spam, path in stream]


def _words(stream: Stream, pattern: bytes) -> list[bytes]:
    messages = (ParsedMessage(path.read_bytes()) for path in files(stream, False))
    texts = (text for message in messages for place, text in passages_of(message) if place == BODY)
    return list(filter(re.compile(pattern).fullmatch, b" ".join(texts).split()))


def _pad(raw: bytes, words: Sequence[bytes], placement: Placement) -> bytes:
    prose = b"\n".join(b" ".join(words[at : at + 12]) for at in range(0, len(words), 12)) + b"\n"
    message = email.message_from_bytes(raw, policy=_AS_WRITTEN)
    for part in message.walk():
        if part.get_content_maintype() != "text":
            continue
        text = part.get_payload(decode=True)
        if placement == "hidden":
            if part.get_content_subtype() != "html":
                text = html.escape(text.decode("latin-1"), quote=False).encode("latin-1")
                part.set_type("text/html")
            text = b'<div style="display:none">\n' + prose + b"</div>\n" + text
        else:
            text = prose + text if placement == "before" else text + b"\n" + prose
        encoding = str(part["Content-Transfer-Encoding"]).strip().lower()
        encode = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}.get(encoding, bytes)
        part.set_payload(encode(text).decode("ascii", "surrogateescape"))
    return message.as_bytes()
