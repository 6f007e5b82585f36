"""The files of one message, opened within limits that they share."""

import time

from mailguard.attachments.attachment import Attachment, Problem
from mailguard.attachments.extra import is_installed
from mailguard.attachments.formats import Format
from mailguard.attachments.parts import content_of, format_of_file, names_of
from mailguard.message.content import File

MAX_OPENED, MAX_IMAGES = 50, 20
MESSAGE_SECONDS = 30.0


class Files:
    def __init__(self, files: list[File]) -> None:
        self._files = files
        self._formats = list(map(format_of_file, files))
        self._found: dict[int, list[Attachment]] = {}
        """By a file's number: itself, and then its members."""
        self.with_text: list[str] = []
        """The names of those in which text or links were found."""
        readers = [one.reader for one in self._formats]
        readable = [at for at, reader in enumerate(readers) if reader and is_installed(reader)]
        others = [at for at in readable if readers[at] != "images"]
        images = [at for at in readable if readers[at] == "images"]
        self.unopened = others[:MAX_OPENED] + images[:MAX_IMAGES]

    def open(self) -> list[bytes]:
        """Returns their texts, and their links as one more, so that no long text crowds a link out."""
        from mailguard.attachments.sandbox import examine

        numbers, self.unopened = self.unopened, []
        deadline = time.monotonic() + MESSAGE_SECONDS
        texts: list[str] = []
        links: list[str] = []
        for number in numbers:
            if time.monotonic() >= deadline:
                break
            file, format = self._files[number], self._formats[number]
            name = names_of(file)[0]
            found = {0: format.attachment(name)}
            lines = examine(name, content_of(file), format.reader)
            if any(line.text.strip() or line.link for line in lines):
                self.with_text.append(found[0].name)
            for line in lines:
                if line.attachment:
                    found[line.number] = line.attachment
                if line.problem and format.reader != "images":
                    found[0] = found[0]._replace(problem=found[0].problem or line.problem)
                texts.append(line.text)
                links.append(line.link)
            self._found[number] = list(found.values())
        texts.append("\n".join(filter(None, dict.fromkeys(links))))
        return [text.encode() for text in dict.fromkeys(texts) if text.strip()]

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


def _why_unopened(format: Format) -> Problem:
    """A picture or a PDF whose text was not looked for hides no files."""
    if not format.holds_files:
        return ""
    return "limit" if is_installed(format.reader) else "unreadable"
