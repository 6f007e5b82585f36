"""Goes through one attachment and all that is inside it. This runs in the capped process alone."""

from collections import deque
from collections.abc import Callable, Iterable
from importlib import import_module

from mailguard.attachments.extra import is_installed
from mailguard.attachments.formats import HEAD_BYTES, MESSAGE, Format, format_of
from mailguard.attachments.readers import Finding, Link, Member
from mailguard.attachments.report import Line
from mailguard.message.unread import Problem, ProblemError, problem_of

MAX_DEPTH, MAX_MEMBERS = 5, 1000
MAX_UNPACKED_BYTES = 100 * 1024 * 1024
MAX_TEXT_LETTERS, MAX_LINKS, MAX_DOCUMENTS = 64 * 1024, 200, 20
_LINK_LETTERS = 2000


class _File:
    problem: Problem = ""
    is_listed = True

    def __init__(self, number: int, name: str, format: Format, data: bytes, depth: int = 0) -> None:
        self.number, self.name, self.format, self.data, self.depth = number, name, format, data, depth


class Walk:
    def __init__(self, tell: Callable[[Line], object]) -> None:
        self._tell = tell
        self._containers: deque[_File] = deque()
        self._documents: list[_File] = []
        self._members, self._bytes_left = 0, MAX_UNPACKED_BYTES
        self._letters_left, self._links_left = MAX_TEXT_LETTERS, MAX_LINKS

    def run(self, name: str, data: bytes) -> None:
        """Level by level, and documents last, so that a bomb takes with it as little as may be."""
        self._queue(_File(0, name, format_of(data, name), data))
        while self._containers:
            self._read(self._containers.popleft())
        for file in self._documents[:MAX_DOCUMENTS]:
            self._read(file)

    def _queue(self, file: _File) -> None:
        if not file.format.holds_files:
            if is_installed(file.format.reader):
                self._documents.append(file)
        elif file.depth >= MAX_DEPTH:
            self._note(file, "limit")
        else:
            self._containers.append(file)

    def _read(self, file: _File) -> None:
        data, file.data = file.data, b""
        try:
            reader = import_module(f"mailguard.attachments.readers.{file.format.reader}")
            self._take(file, reader.read(file.name, data))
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
                if (left := self._links_left) > 0:
                    self._links_left = left - 1
                    self._tell(Line(link=_encodable(found.target[:_LINK_LETTERS])))
            elif text := _encodable(found[: self._letters_left]):
                self._letters_left -= len(text)
                self._tell(Line(text=text))

    def _add(self, holder: _File, member: Member) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise ProblemError("limit")
        format, data, problem = self._unpack(member)
        file = _File(self._members, _encodable(member.name), format, data, holder.depth + 1)
        file.is_listed = not (member.is_own and format.is_picture)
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
            format = format_of(bytes(data), member.name)
            if not format.holds_files and member.name.lower().endswith(".eml"):
                format = MESSAGE
            if not format.reader:
                return format, b"", ""
            for block in blocks:
                data += block
                if len(data) > self._bytes_left:
                    raise ProblemError("limit")
        except Exception as error:
            return format, b"", problem_of(error)
        self._bytes_left -= len(data)
        return format, bytes(data), ""

    def _note(self, file: _File, problem: Problem) -> None:
        # A damaged picture hides nothing that a rule could ask about.
        if not file.problem and not file.format.is_picture:
            file.problem = problem
            self._list(file)

    def _list(self, file: _File) -> None:
        if file.is_listed:
            self._tell(Line(file.number, file.format.attachment(file.name, file.problem)))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
