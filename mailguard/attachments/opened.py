"""The files of one message, opened within limits that they share."""

import time
from itertools import accumulate

from mailguard.attachments.attachment import Attachment
from mailguard.attachments.extra import is_installed
from mailguard.attachments.formats import UNKNOWN, Format
from mailguard.attachments.parts import content_of, format_of_file, names_of
from mailguard.attachments.report import Line
from mailguard.message.content import Content, File
from mailguard.message.unread import Guard, Problem

MAX_OPENED, MAX_IMAGES = 50, 20
MESSAGE_SECONDS = 30.0
_SHARED_BYTES = 1024 * 1024


class Files:
    def __init__(self, content: Content) -> None:
        self._files, self._unread = content.files, content.unread
        self._formats = list(map(self._format_of, self._files))
        self._found: dict[int, list[Attachment]] = {}
        """By a file's number: itself, and then its members."""
        self.with_text: list[str] = []
        """The names of those in which text or links were found."""
        readers = [format.reader for format in self._formats]
        readable = [at for at, reader in enumerate(readers) if reader and is_installed(reader)]
        others = [at for at in readable if readers[at] != "images"]
        images = [at for at in readable if readers[at] == "images"]
        self.unopened = others[:MAX_OPENED] + images[:MAX_IMAGES]

    def _guard(self, file: File) -> Guard:
        return Guard(self._unread, file.names[0] if file.names else b"")

    def _format_of(self, file: File) -> Format:
        with self._guard(file):
            return format_of_file(file)
        return UNKNOWN

    def _examine(self, files: list[File], reader: str) -> list[list[Line]]:
        with self._guard(files[0]):
            from mailguard.attachments.sandbox import examine

            return examine([(names_of(file)[0], content_of(file)) for file in files], reader)
        return [[]]

    def open(self) -> list[bytes]:
        """Returns their texts, and their links as one more, so that no long text crowds a link out."""
        numbers, self.unopened = self.unopened, []
        deadline = time.monotonic() + MESSAGE_SECONDS
        told: list[Line] = []
        while numbers and time.monotonic() < deadline:
            reader = self._formats[numbers[0]].reader
            files = [self._files[number] for number in numbers]
            # Pictures come last, and share a process: making one costs more than reading most of them.
            files = _small_batch(files) if reader == "images" else files[:1]
            for lines in self._examine(files, reader):
                self._note(numbers.pop(0), lines)
                told += lines
        links = "\n".join(filter(None, dict.fromkeys(line.link for line in told)))
        texts = [*(line.text for line in told), links]
        return [text.encode() for text in dict.fromkeys(texts) if text.strip()]

    def _note(self, number: int, lines: list[Line]) -> None:
        format = self._formats[number]
        found = {0: format.attachment(names_of(self._files[number])[0])}
        if any(line.text.strip() or line.link for line in lines):
            self.with_text.append(found[0].name)
        for line in lines:
            if line.attachment:
                found[line.number] = line.attachment
            if line.problem and format.reader != "images":
                found[0] = found[0]._replace(problem=found[0].problem or line.problem)
        self._found[number] = list(found.values())

    def attachments(self) -> list[Attachment]:
        listed = []
        for number, (file, format) in enumerate(zip(self._files, self._formats, strict=True)):
            first, *other_names = names_of(file)
            own, *members = self._found.get(number) or [format.attachment(first, _why_unopened(format))]
            listed += [
                own,
                *[own._replace(name=format.attachment(name).name) for name in other_names],
                *members,
            ]
        return listed


def _small_batch(files: list[File]) -> list[File]:
    """The first, and as many more as can be decoded beside it in little memory."""
    totals = accumulate(file.end - file.start for file in files)
    return files[: sum(total <= _SHARED_BYTES for total in totals) or 1]


def _why_unopened(format: Format) -> Problem:
    """A picture or a PDF whose text was not looked for hides no files."""
    if not format.holds_files:
        return ""
    return "limit" if is_installed(format.reader) else "unreadable"
