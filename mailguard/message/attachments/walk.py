"""Goes through one attachment and all that is inside it. This runs in the capped process alone."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module

from mailguard.message.attachments.attachment import Conduct
from mailguard.message.attachments.conduct import conduct_of, is_page
from mailguard.message.attachments.extra import is_installed
from mailguard.message.attachments.formats import HEAD_BYTES, Format, Reader, format_of
from mailguard.message.attachments.readers import Canvas, Finding, Later, Link, Member
from mailguard.message.attachments.wire import Line
from mailguard.message.mime.media import OTHER
from mailguard.message.mime.unread import Problem, ProblemError, problem_of

MAX_DEPTH, MAX_MEMBERS = 5, 1000
MAX_UNPACKED_BYTES = 100 * 1024 * 1024
MAX_TEXT_LETTERS, MAX_LINK_LETTERS, MAX_DOCUMENTS = 64 * 1024, 64 * 1024, 20
_LINK_LETTERS, _PDF_START_BYTES = 2000, 1030


class _File:
    problem: Problem = ""
    is_listed = True
    conduct = Conduct()

    def __init__(self, number: int, name: str, format: Format, data: bytes, depth: int = 0) -> None:
        self.number, self.name, self.format, self.data, self.depth = number, name, format, data, depth


class Walk:
    def __init__(self, tell: Callable[[Line], object]) -> None:
        self._tell = tell
        self._containers: deque[_File] = deque()
        self._documents: list[tuple[_File, Iterable[Finding]]] = []
        self._members, self._bytes_left = 0, MAX_UNPACKED_BYTES
        self._letters_left, self._links_left = MAX_TEXT_LETTERS, MAX_LINK_LETTERS
        self._links: set[str] = set()

    def run(self, name: str, data: bytes, read_as: int = OTHER, reader: Reader = "") -> None:
        """Level by level, and documents last, so that a zip bomb costs as few other findings as possible."""
        file = _File(0, name, format_of(data, name, read_as), data)
        if reader == "lettering":
            self._take(file, _findings(file, reader))
            return
        self._queue(file)
        while self._containers:
            file = self._containers.popleft()
            self._read(file, _findings(file))
        for file, findings in self._documents:
            self._read(file, findings)

    def _queue(self, file: _File) -> None:
        if not is_installed(file.format.reader):
            self._note(file, "unreadable")
        elif not file.format.holds_files:
            self._postpone(file, _findings(file))
        elif file.depth >= MAX_DEPTH:
            self._note(file, "limit")
        else:
            self._containers.append(file)

    def _postpone(self, file: _File, findings: Iterable[Finding]) -> None:
        if len(self._documents) < MAX_DOCUMENTS:
            self._documents.append((file, findings))

    def _read(self, file: _File, findings: Iterable[Finding]) -> None:
        try:
            self._take(file, findings)
        except Exception as error:
            self._note(file, problem_of(error))

    def _take(self, file: _File, findings: Iterable[Finding]) -> None:
        for found in findings:
            if isinstance(found, Format):
                file.format = found
                self._list(file)
            elif isinstance(found, Member):
                self._add(file, found)
            elif isinstance(found, Link):
                self._add_link(_encodable(found.target[:_LINK_LETTERS]))
            elif isinstance(found, Canvas):
                self._tell(Line(file.number, pixels=found.pixels))
            elif isinstance(found, Later):
                self._postpone(file, found.findings)
            elif text := _encodable(found[: self._letters_left]):
                self._letters_left -= len(text)
                self._tell(Line(text=text))

    def _add_link(self, target: str) -> None:
        if self._links_left > 0 and target not in self._links:
            self._links.add(target)
            self._links_left -= len(target)
            self._tell(Line(link=target))

    def _add(self, holder: _File, member: Member) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise ProblemError("limit")
        format, data, problem = self._unpack(member)
        file = _File(self._members, _encodable(member.name), format, data, holder.depth + 1)
        file.is_listed = not (member.is_own and format.is_picture)
        file.conduct = conduct_of(member.name, format, data, member.read_as, is_member=True)
        self._list(file)
        if problem:
            self._note(holder, problem)
        elif format.reader:
            self._queue(file)

    def _unpack(self, member: Member) -> tuple[Format, bytes, Problem]:
        """Only a member that can be opened in its turn is unpacked beyond its start."""
        format, data = format_of(b""), bytearray()
        try:
            blocks = iter(member.blocks)
            while len(data) < HEAD_BYTES and (block := next(blocks, b"")):
                data += block
            format = format_of(bytes(data), member.name, member.read_as)
            # A page can be known by its name, and a PDF's objects can come long after its signature.
            is_wanted = (
                is_page(member.name, bytes(data), member.read_as) or b"%PDF-" in data[:_PDF_START_BYTES]
            )
            if not (is_wanted or (format.reader and is_installed(format.reader))):
                return format, b"", ""
            for block in blocks:
                data += block
                if len(data) > self._bytes_left:
                    raise ProblemError("limit")
        except Exception as error:
            return format, b"", problem_of(error)
        self._bytes_left -= len(data)
        return format_of(content := bytes(data), member.name, member.read_as), content, ""

    def _note(self, file: _File, problem: Problem) -> None:
        # A damaged picture hides nothing that a rule could ask about.
        if not file.problem and not file.format.is_picture:
            file.problem = problem
            self._list(file)

    def _list(self, file: _File) -> None:
        if file.is_listed:
            self._tell(Line(file.number, file.format.attachment(file.name, file.conduct, file.problem)))


def _findings(file: _File, reader: Reader = "") -> Iterator[Finding]:
    data, file.data = file.data, b""
    yield from import_module(f"mailguard.message.attachments.readers.{reader or file.format.reader}").read(
        file.name, data
    )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
