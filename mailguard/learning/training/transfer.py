"""The store as text: JSON Lines, described in docs/internals/storage.md."""

import codecs
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, BinaryIO

import msgspec
import numpy as np
from msgspec import Meta

from mailguard.authentication.sender import NOBODY, Sender
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Label
from mailguard.learning.training.fitting import count_lessons
from mailguard.learning.training.trainer import Trainer
from mailguard.message.features.version import FEATURES
from mailguard.scoring.learner import Example
from mailguard.store.embeddings import Embedding
from mailguard.store.lessons import CATEGORY_NAME, SENT, SITE, USER_PREFIX, Lesson, Note
from mailguard.store.merging import canonical_layer, canonical_person, standing
from mailguard.store.store import Store

VERSION = 2
_Key = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
_Text = Annotated[str, Meta(pattern=r"^[^\x00\n]*\Z")]
_Hash = Annotated[str, Meta(pattern=r"^[0-7][0-9a-f]{15}\Z")]


class _Sender(msgspec.Struct, forbid_unknown_fields=True):
    address: _Hash
    domain: _Hash
    route: _Hash
    accused: Annotated[int, Meta(ge=0, lt=2**30)]
    moment: Annotated[int, Meta(ge=0, lt=2**60)]
    in_bulk: bool


class _Embedding(msgspec.Struct, forbid_unknown_fields=True):
    model: _Key
    vector: Annotated[bytes, Meta(min_length=1, max_length=2**14)]
    subject: _Text


class _Line(msgspec.Struct, tag_field="type", forbid_unknown_fields=True):
    pass


class _Start(_Line, tag="mailguard"):
    version: int


class _Lesson(_Line, tag="lesson"):
    layer: Annotated[str, Meta(pattern=rf"^(?:|{SENT}|{USER_PREFIX}[^\x00\n]+)\Z")]
    digest: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    label: Label
    category: Annotated[str, Meta(pattern=rf"^(?:{CATEGORY_NAME})?\Z")]
    teacher: _Text
    presumed: bool
    taught_at: Annotated[int, Meta(ge=0, lt=2**62)]
    step: Annotated[int, Meta(gt=-(2**30), lt=2**30)]
    words: dict[_Key, Annotated[int, Meta(ge=1, le=255)]]
    features: Annotated[int, Meta(ge=1, lt=2**30)] = 1
    sender: _Sender | None = None
    embedding: _Embedding | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if self.category and (self.label, self.layer) != ("ham", SITE):
            raise ValueError("only the site's ham can have a category")


class _Word(_Line, tag="word"):
    key: _Key
    text: _Text


class _End(_Line, tag="end"):
    lessons: int


def export(store: Store, file: BinaryIO) -> int:
    def write(line: _Line) -> None:
        # In ASCII, so that words from mail cannot act on a terminal.
        file.write(json.dumps(msgspec.to_builtins(line), separators=(",", ":")).encode() + b"\n")

    total = 0
    with store.database.reading():
        write(_Start(VERSION))
        for layer in store.lessons.layers():
            for lessons in store.lessons.load(store.lessons.oldest_first(layer)):
                embeddings = store.embeddings.load([lesson.id for lesson in lessons])
                for lesson in lessons:
                    line = _line_of(layer, lesson)
                    if embedding := embeddings.get(lesson.id):
                        line.embedding = _Embedding(*embedding)
                    write(line)
                total += len(lessons)
        for keys, texts in store.spellings.blocks():
            for key, text in zip(keys.tolist(), texts, strict=True):
                write(_Word(f"{key:016x}", text))
    write(_End(total))
    return total


def import_lessons(trainer: Trainer, lines: Iterable[bytes], name: str) -> tuple[int, int]:
    """Add the lessons that the store lacks, all or none. Returns how many were added, and how many known."""
    store = trainer.store
    # For each layer, the ids of its new lessons, and how the file spelt the layer for each.
    added: defaultdict[str, dict[int, str]] = defaultdict(dict)
    spellings: dict[int, str] = {}
    known, is_stale = 0, False
    with trainer.changing():
        was_empty = not store.lessons.layers()
        for line in _checked(lines, name):
            if isinstance(line, _Word):
                spellings[int(line.key, 16)] = line.text
                continue
            layer, lesson = canonical_layer(line.layer), _lesson_of(line)
            if found := store.lessons.find(layer, [lesson.note.digest]):
                known += 1
                [(number, rival)] = found.values()
                # An export of an older store may have one person's lesson under two spellings.
                is_twin = added[layer].get(number, line.layer) != line.layer
                if not is_twin or standing(rival) >= standing(lesson.note):
                    continue
                store.lessons.remove([number])
                del added[layer][number]
            store.lessons.add(layer, [lesson])
            added[layer][lesson.id] = line.layer
            is_stale = is_stale or lesson.note.features < FEATURES
            if stored := line.embedding:
                store.embeddings.put({lesson.id: Embedding(stored.model, stored.vector, stored.subject)})
        for layer, ids in added.items():
            count_lessons(store, layer, list(ids))
        store.spellings.add(np.array(list(spellings), np.uint64), list(spellings.values()))
        if is_stale:
            store.mark_mended(False)
    if is_stale:
        trainer.mend()
    # Steps that were fitted among other lessons do not suit these.
    if any(added.values()) and not was_empty:
        trainer.refit()
    trainer.seek_agreement(at_once=True)
    return sum(map(len, added.values())), known


def _checked(lines: Iterable[bytes], name: str) -> Iterator[_Lesson | _Word]:
    decoder = msgspec.json.Decoder(_Start | _Lesson | _Word | _End)
    started, unconfirmed = False, None
    for number, text in enumerate(lines, 1):
        if not (text := text.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            line = decoder.decode(text)
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = error if started else "not an export of mailguard, in UTF-8"
            raise MailguardError(f"{name}, line {number}: {cause}") from None
        if isinstance(line, _Start) and unconfirmed is None:
            if line.version > VERSION:
                raise MailguardError(f"{name}: format version {line.version} is from a newer mailguard")
            started, unconfirmed = True, 0
        elif unconfirmed is None or isinstance(line, _Start):
            raise MailguardError(f"{name}, line {number}: out of place; was the export cut short?")
        elif isinstance(line, _End):
            if line.lessons != unconfirmed:
                raise MailguardError(
                    f"{name}, line {number}: expected {line.lessons} lessons, not {unconfirmed}"
                )
            unconfirmed = None
        else:
            unconfirmed += isinstance(line, _Lesson)
            yield line
    if not started or unconfirmed is not None:
        raise MailguardError(f"{name}: cut short: its last line is missing")


def _line_of(layer: str, lesson: Lesson) -> _Lesson:
    note, example = lesson.note, lesson.example
    words = {
        f"{key:016x}": uses for key, uses in zip(example.keys.tolist(), example.uses.tolist(), strict=True)
    }
    about = note.category, note.teacher, note.presumed, note.taught_at
    address, domain, route = (f"{name:016x}" for name in note.sender[:3])
    sender = _Sender(address, domain, route, note.sender.accused, note.moment, note.in_bulk)
    origin = note.features, sender if note.sender != NOBODY else None
    return _Lesson(layer, note.digest.hex(), note.label, *about, example.step, words, *origin)


def _lesson_of(line: _Lesson) -> Lesson:
    keys = np.frombuffer(bytes.fromhex("".join(line.words)), ">u8").astype(np.uint64)
    order = keys.argsort()
    uses = np.array(list(line.words.values()), np.uint8)
    teacher = canonical_person(line.teacher) if line.layer == SENT else line.teacher
    note = Note(
        bytes.fromhex(line.digest),
        line.label,
        line.category,
        teacher,
        line.presumed,
        line.taught_at,
        line.features,
    )
    if stored := line.sender:
        sender = Sender(
            int(stored.address, 16), int(stored.domain, 16), int(stored.route, 16), stored.accused
        )
        note = replace(note, sender=sender, moment=stored.moment, in_bulk=stored.in_bulk)
    return Lesson(note, Example(line.label == "spam", keys[order], uses[order], line.step))
