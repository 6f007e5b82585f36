"""The keywords with which mail programs mark a message as junk, or as not junk."""

import os
import stat
from collections.abc import Iterable

from mailguard.core.verdict import Label

KEYWORDS_FILE = "dovecot-keywords"
_LABELS: dict[str, Label] = {"junk": "spam", "notjunk": "ham", "nonjunk": "ham"}
_FILE_BYTES = 64 * 1024


def label_of_keyword(keyword: bytes) -> Label | None:
    return _LABELS.get(keyword.decode("ascii", "replace").lower().removeprefix("$"))


def keyword_letters(directory: int) -> dict[str, Label]:
    """Which letters in the names of a Maildir's files are such keywords. Each folder has its own."""
    try:
        descriptor = os.open(KEYWORDS_FILE, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    except FileNotFoundError:
        return {}
    try:
        text = os.read(descriptor, _FILE_BYTES) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
    finally:
        os.close(descriptor)
    letters = {}
    for number, _, keyword in (line.strip().partition(b" ") for line in text.splitlines()):
        if (
            len(number) <= 2
            and number.isdigit()
            and int(number) < 26
            and (label := label_of_keyword(keyword))
        ):
            letters[chr(ord("a") + int(number))] = label
    return letters


def marks_of(letters: dict[str, Label], flags: Iterable[str]) -> tuple[Label, ...]:
    return tuple(sorted({letters[flag] for flag in flags if flag in letters})) if letters else ()
