"""The files of one message, opened within limits that they share."""

import re
import time
from itertools import accumulate

from mailguard.message.attachments.attachment import Attachment, Conduct, saved_name
from mailguard.message.attachments.extra import is_installed, tesseract
from mailguard.message.attachments.formats import UNKNOWN, Format, Reader
from mailguard.message.attachments.parts import content_of, format_of_file, names_of
from mailguard.message.attachments.wire import Line
from mailguard.message.mime.content import Content, File
from mailguard.message.mime.unread import Guard, Problem

MAX_OPENED, MAX_IMAGES = 50, 20
MESSAGE_SECONDS, QUICK_SECONDS = 30.0, 0.25
MAX_LETTERED, LITTLE_TEXT_BYTES = 4, 300
"""So many pictures are read for their text, in a message that has no more than this of its own."""
_SHARED_BYTES = 1024 * 1024
_PROJECT_FILES = 10
_WORD = re.compile(rb"\S+")


class Files:
    def __init__(self, content: Content) -> None:
        self._files, self._unread = content.files, content.unread
        named_formats = list(map(self._format_of, self._files))
        self._names = [name for name, _, _ in named_formats]
        self._formats = [format for _, format, _ in named_formats]
        self._conducts = [conduct for _, _, conduct in named_formats]
        self._canvases: dict[int, int] = {}
        """By a picture's number, its pixels."""
        self.to_letter: list[int] = []
        """The pictures whose text is yet to be read."""
        self.lettered: list[str] = []
        """The names of the pictures in which text was found."""
        self.passed_over: list[str] = []
        """The names of the pictures that there was no time to read."""
        self._told: list[Line] = []
        self._found: dict[int, list[Attachment]] = {}
        """By a file's number: itself, and then its members."""
        self.with_text: list[str] = []
        """The names of the files in which text or links were found."""
        readers = [format.reader for format in self._formats]
        readable = [at for at, reader in enumerate(readers) if reader and is_installed(reader)]
        others = [at for at in readable if readers[at] != "images"]
        images = [at for at in readable if readers[at] == "images"]
        self.unopened = others[:MAX_OPENED] + images[:MAX_IMAGES]
        self.is_pending = bool(self.unopened)
        """Whether `open` has yet to be called."""

    def _guard(self, file: File) -> Guard:
        return Guard(self._unread, file.names[0] if file.names else b"")

    def _format_of(self, file: File) -> tuple[str, Format, Conduct]:
        with self._guard(file):
            return format_of_file(file)
        return names_of(file)[0], UNKNOWN, Conduct()

    def _examine(self, numbers: list[int], is_quick: bool, reader: Reader = "") -> list[list[Line]]:
        """The findings for the first of these files, and perhaps on some more."""
        reader = reader or self._formats[numbers[0]].reader
        # Pictures come last, and share a process: making one costs more than reading most of them.
        totals = accumulate(self._files[number].end - self._files[number].start for number in numbers)
        sharing = sum(total <= _SHARED_BYTES for total in totals) if reader == "images" else 1
        with self._guard(self._files[numbers[0]]):
            from mailguard.message.attachments.sandbox import examine

            files = [
                (self._names[at], content_of(self._files[at]), self._files[at].read_as)
                for at in numbers[: sharing or 1]
            ]
            return examine(files, reader, QUICK_SECONDS if is_quick else None)
        return [[]]

    def open_quick_files(self) -> bool:
        """Stops at the first slow file, which `open` starts afresh. Returns whether any is left."""
        self._open_within(QUICK_SECONDS, is_quick=True)
        return bool(self.unopened)

    def _open_within(self, seconds: float, is_quick: bool) -> None:
        deadline = time.monotonic() + seconds
        while self.unopened and time.monotonic() < deadline:
            for lines in self._examine(self.unopened, is_quick):
                if is_quick and any(line.problem == "limit" for line in lines):
                    return
                self._note(self.unopened.pop(0), lines)
                self._told += lines

    def open(self) -> list[bytes]:
        """Returns the files' texts, and their links as one more, so that no long text crowds a link out."""
        self._open_within(MESSAGE_SECONDS, is_quick=False)
        told, self._told, self.unopened, self.is_pending = self._told, [], [], False
        links = "\n".join(filter(None, dict.fromkeys(line.link for line in told)))
        texts = [*(line.text for line in told), links]
        return [text.encode() for text in dict.fromkeys(texts) if text.strip()]

    def choose_pictures(self, texts: list[bytes]) -> None:
        """Call once the files are open. Only a message that is little but a picture is worth the time."""
        if self._canvases and _is_little(texts) and tesseract():
            largest = sorted(self._canvases, key=self._canvases.__getitem__, reverse=True)
            self.to_letter = sorted(largest[:MAX_LETTERED])

    def read_pictures(self) -> list[bytes]:
        """Returns their texts. After one that runs out of time, the rest are passed over."""
        texts = []
        while self.to_letter:
            number = self.to_letter[0]
            [lines] = self._examine([number], False, "lettering")
            if any(line.problem for line in lines):
                self.pass_over_pictures()
                break
            self.to_letter.pop(0)
            if text := "".join(line.text for line in lines):
                texts.append(text.encode())
                self.lettered.append(saved_name(self._names[number]))
        return texts

    def pass_over_pictures(self) -> None:
        self.passed_over += [saved_name(self._names[number]) for number in self.to_letter]
        self.to_letter = []

    def _note(self, number: int, lines: list[Line]) -> None:
        format = self._formats[number]
        found = {0: format.attachment(names_of(self._files[number])[0], self._conducts[number])}
        if any(line.text.strip() or line.link for line in lines):
            self.with_text.append(found[0].name)
        for line in lines:
            if line.attachment and not line.number:
                found[0] = line.attachment._replace(name=found[0].name, conduct=found[0].conduct)
            elif line.pixels and format.reader == "images":
                self._canvases[number] = line.pixels
            elif line.attachment:
                found[line.number] = line.attachment
            if line.problem and format.reader != "images":
                found[0] = found[0]._replace(problem=found[0].problem or line.problem)
        own, *members = found.values()
        self._found[number] = [
            own,
            *(map(_in_project, members) if len(members) >= _PROJECT_FILES else members),
        ]

    def attachments(self) -> list[Attachment]:
        listed = []
        for number, (file, format) in enumerate(zip(self._files, self._formats, strict=True)):
            first, *other_names = names_of(file)
            own, *members = self._found.get(number) or [
                format.attachment(first, self._conducts[number], _why_unopened(format))
            ]
            listed += [
                own,
                *[
                    own._replace(name=name)
                    for name in dict.fromkeys(map(saved_name, other_names))
                    if name != own.name
                ],
                *members,
            ]
        return listed


def _in_project(member: Attachment) -> Attachment:
    """Among the many files of a program's source or a manual, pages and scripts of every kind are usual."""
    is_usual = member.conduct.act != "disguised-program" or member.name.endswith(".js")
    return member._replace(conduct=Conduct("active")) if member.conduct.act and is_usual else member


def _is_little(texts: list[bytes]) -> bool:
    """Blanks and links are not counted, as neither says anything."""
    words = (word for text in texts for word in _WORD.finditer(text) if b"://" not in word[0])
    return all(total <= LITTLE_TEXT_BYTES for total in accumulate(len(word[0]) for word in words))


def _why_unopened(format: Format) -> Problem:
    """A picture that was not looked at hides no files."""
    if not format.holds_files:
        return ""
    return "limit" if is_installed(format.reader) else "unreadable"
