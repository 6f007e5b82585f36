"""A test of categories on real mail: which mailing list is a message from, when nothing says so outright?"""

import email
import re
from collections import Counter
from pathlib import Path

from benchmarks.streams import Stream, files

LISTS = 5
_KEPT_FIELDS = ("From", "Subject", "Date", "Message-ID", "Content-Type", "Content-Transfer-Encoding")
_SUBJECT_TAG = re.compile(r"\[[^\]]*\]")
_FOOTER_LINE = re.compile(rb"(?im)^.*(?:listinfo|mailing list|listmaster|subscri|users' group).*\n")


def by_list(stream: Stream, folder: Path) -> list[tuple[str, Path]]:
    """The ham, each message under the name of one of the largest lists, or else under "".

    The list's headers, addresses and relays are removed, as are its subject tag and the lines of its footer.
    """
    folder.mkdir(parents=True, exist_ok=True)
    named = []
    for path in files(stream, False):
        raw = path.read_bytes()
        message = email.message_from_bytes(raw)
        list_id = re.search(r"<([\w-]+)", str(message["List-Id"]))
        header = "".join(
            f"{name}: {_SUBJECT_TAG.sub('', str(message[name]))}\n"
            for name in _KEPT_FIELDS
            if name in message
        )
        body = _FOOTER_LINE.sub(b"", raw.partition(b"\n\n")[2])
        (folder / path.name).write_bytes(header.encode(errors="replace") + b"\n" + body)
        named.append((list_id[1] if list_id else "", folder / path.name))
    largest = dict(Counter(name for name, _ in named if name).most_common(LISTS))
    return [(name if name in largest else "", path) for name, path in named]


def train_options(lessons: list[tuple[str, Path]], most: int) -> list[object]:
    """For all the mail that is on no list, and an even sample of at most `most` from each list."""
    options: list[object] = [f"--ham={path}" for name, path in lessons if not name]
    for category in sorted({name for name, _ in lessons if name}):
        paths = [path for name, path in lessons if name == category]
        for path in paths[:: max(len(paths) // most, 1)][:most]:
            options += ["--category", category, path]
    return options


def rates(truths: list[str], answers: list[str]) -> tuple[float, float, float]:
    """The percentage that is right: of all the mail, of the lists' mail, and of what was given a category."""
    right = [truth for truth, answer in zip(truths, answers, strict=True) if truth == answer]
    found, listed, named = (sum(map(bool, names)) for names in (right, truths, answers))
    return 100 * len(right) / len(truths), 100 * found / listed, 100 * found / max(named, 1)
