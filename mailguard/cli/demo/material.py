"""The mail that the demo learns from and sends: the built-in sample, or the reader's own."""

import html
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mailguard.learning.mailboxes import read_messages
from mailguard.learning.mailboxes.folders import Skipped

RECIPIENT = "reader@example.org"
_MOST_OWN_MESSAGES = 2000
_MOST_HELD_OUT = 5
_ENTRY = re.compile(r"^== (spam|ham) (learn|send|console) \| (.+) \| (.+)\n(.+)", re.MULTILINE)
_LINK = re.compile(r"https?://\S+")


class Unseen(NamedTuple):
    label: str
    path: Path


def write_sample(folder: Path, sent: str = "send") -> list[Unseen]:
    """Fill `folder` with spam/ and ham/ to learn from, and unseen/ with the entries whose use is `sent`."""
    unseen = []
    entries = _ENTRY.findall(Path(__file__).with_name("sample.txt").read_text(encoding="utf-8"))
    for number, (label, use, sender, subject, text) in enumerate(entries):
        raw = _compose(number, sender, subject, text)
        if use == "learn":
            _write(folder / label / f"{number}.eml", raw)
        elif use == sent:
            unseen.append(Unseen(label, _write(folder / "unseen" / f"{number}.eml", raw)))
    return unseen


def write_own_mail(folder: Path, paths: dict[str, Iterable[str]], skipped: Skipped) -> list[Unseen]:
    """As `write_sample`, from the reader's mailboxes by label. A few messages of each are held out."""
    unseen = []
    for label, named in paths.items():
        files = [
            _write(folder / label / f"{number}.eml", raw)
            for number, raw in enumerate(islice(_distinct(named, skipped), _MOST_OWN_MESSAGES))
        ]
        held_out = min(_MOST_HELD_OUT, max(1, len(files) // 12))
        (folder / "unseen").mkdir(parents=True, exist_ok=True)
        (folder / label).mkdir(exist_ok=True)
        for file in files[-held_out:]:
            unseen.append(Unseen(label, file.rename(folder / "unseen" / f"{label}-{file.name}")))
    return unseen


def _distinct(paths: Iterable[str], skipped: Skipped) -> Iterator[bytes]:
    """Without repeats, so that a copy of a held-out message is not learned."""
    seen = set()
    for path in paths:
        for message in read_messages(path, skipped):
            if (digest := hash(message.raw)) not in seen:
                seen.add(digest)
                yield message.raw


def _compose(number: int, sender: str, subject: str, text: str) -> bytes:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = sender, RECIPIENT, subject
    # The classes are spread over the same days, so that dates give nothing away.
    mail["Date"] = datetime(2026, 3, 2, 8, tzinfo=UTC) + timedelta(hours=number * 37 % 101)
    mail["Message-ID"] = f"<demo.{number}@{mail['From'].addresses[0].domain}>"
    mail.set_content(text)
    if _LINK.search(text):
        linked = _LINK.sub(r'<a href="\g<0>">\g<0></a>', html.escape(text))
        mail.add_alternative(f"<html><body><p>{linked}</p></body></html>", subtype="html")
        mail.set_boundary("part")
    return mail.as_bytes()


def _write(path: Path, raw: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(raw)
    return path
