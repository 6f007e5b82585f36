"""Labelled mail in order of arrival, read once and kept as tokens."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from mailguard.config import Config
from mailguard.core.batches import in_batches
from mailguard.core.errors import MailguardError
from mailguard.core.faults import log_skipped, together_or_alone
from mailguard.core.safetext import printable
from mailguard.filter.checks.check import Results
from mailguard.learning.mailboxes import Message, formats, mbox
from mailguard.learning.mailboxes.folders import Skipped
from mailguard.learning.mailboxes.reader import reason_of
from mailguard.message.evidence import evidence_of
from mailguard.message.features.passages import Passage
from mailguard.message.features.tokens import Bags, Scan
from mailguard.message.parsed import ParsedMessage
from mailguard.scoring.semantic.encoder import encoder_in
from mailguard.scoring.semantic.text import opening_of


@dataclass(frozen=True, slots=True)
class LabelledMail:
    name: str
    is_spam: bool
    digest: bytes
    results: Results
    """Of the content checks. The site's lists would hide how well words do."""
    bag: Bags
    signals: list[str]
    embedding: bytes = b""
    """If there is a semantic model."""


def labelled_mail(mail: Iterable[tuple[bool, Message]], config: Config) -> list[LabelledMail]:
    found = []
    for batch in in_batches(mail, lambda labelled: len(labelled[1].raw)):
        read = together_or_alone(
            partial(_read, config), batch, lambda bad, error: log_skipped(bad[1].source, error)
        )
        found += [
            replace(labelled, embedding=_embedding(own, config)) for labelled, own in filter(None, read)
        ]
    return found


def _read(config: Config, batch: list[tuple[bool, Message]]) -> list[tuple[LabelledMail, list[Passage]]]:
    messages = [ParsedMessage(message.raw, config.filter.subject_tag) for _, message in batch]
    evidence = list(map(evidence_of, messages))
    bags = Scan([own.passages for own in evidence]).bags()
    return [
        (
            LabelledMail(
                read.source,
                is_spam,
                message.digest,
                [*chain(*own.results.values())],
                bags.only(span),
                own.signals,
            ),
            own.passages,
        )
        for (is_spam, read), message, span, own in zip(batch, messages, bags.spans(), evidence, strict=True)
    ]


def _embedding(passages: list[Passage], config: Config) -> bytes:
    """A model that does not work is an error here: the figures would pass for its own."""
    folder = config.semantic.model
    return encoder_in(folder).embed(opening_of(passages)) if folder else b""


def read_index(index: Path) -> list[tuple[bool, Path]]:
    """Whether each file of a TREC index is spam, and where it is."""
    data = index.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16", "replace") if is_utf16 else data.decode("utf-8-sig", "surrogateescape")
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        match line.strip().split(maxsplit=1):
            case []:
                pass
            case [label, name] if label.lower() in ("spam", "ham"):
                path = index.parent / name
                if not path.is_file():
                    raise MailguardError(printable(f"{index}, line {number}: there is no file {path}"))
                entries.append((label.lower() == "spam", path))
            case _:
                raise MailguardError(
                    f"{index}, line {number}: expected 'spam FILE' or 'ham FILE', not '{printable(line, 60)}'"
                )
    return entries


def indexed_mail(index: Path, skipped: Skipped, max_bytes: int) -> Iterator[tuple[bool, Message]]:
    """The index says that each file is one message, so it is taken as one whatever it holds."""
    for is_spam, path in read_index(index):
        try:
            with path.open("rb") as file, formats.unpacked(file) as content:
                raw = _read_past(content, max_bytes)
        except (OSError, formats.UnreadableError) as error:
            raise MailguardError(printable(f"{path}: {reason_of(error)}")) from None
        if len(raw) > max_bytes:
            skipped(str(path), f"larger than {max_bytes:,} bytes")
            continue
        raw = raw.removeprefix(codecs.BOM_UTF8)
        yield is_spam, Message(str(path), raw.partition(b"\n")[2] if mbox.has_envelope(raw) else raw)


def _read_past(content: BinaryIO, limit: int) -> bytes:
    """The whole file, or just more than the limit. One read of that size would set aside as much memory."""
    raw = bytearray()
    while len(raw) <= limit and (block := formats.read_block(content, 64 * 1024)):
        raw += block
    return bytes(raw)
