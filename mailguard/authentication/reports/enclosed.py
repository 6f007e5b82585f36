"""Finds the aggregate reports in a message, by their content, whatever their parts are labelled."""

import io
import zipfile
import zlib
from collections.abc import Iterator

from msgspec import Struct

from mailguard.authentication.reports.aggregate import Aggregate
from mailguard.authentication.reports.reading import BadReportError, read_report
from mailguard.message.attachments.parts import content_of, names_of
from mailguard.message.mime.content import Content, Text
from mailguard.message.parsed import ParsedMessage

MAX_BYTES = 20 * 1024 * 1024
"""For all that a message holds, unpacked."""
_MAX_FILES = 10
_MAX_NOTE_BYTES = 2000
_EXTENSIONS = (".xml", ".gz", ".gzip", ".zip")


class Enclosed(Struct):
    reports: list[Aggregate] = []
    problem: str = ""
    has_more: bool = False
    """The message also has other files, or more text than a covering note."""
    linked_hosts: list[str] = []
    """Those of the covering note."""


def enclosed_reports(message: ParsedMessage, max_bytes: int = MAX_BYTES) -> Enclosed:
    search, content = _Search(max_bytes), message.content
    found = search.found
    try:
        if len(content.files) > _MAX_FILES:
            raise BadReportError("it has too many files")
        for file in content.files:
            is_named_so = all(not name or name.lower().endswith(_EXTENSIONS) for name in names_of(file))
            for document in search.unpacked(content_of(file)):
                found.has_more |= not (search.read(document) and is_named_so)
        note = [text for text in content.texts if not search.read_text(text)]
    except BadReportError as error:
        return Enclosed(problem=str(error))
    if found.reports:
        cover = ParsedMessage(b"", content=Content(texts=note))
        found.has_more |= bool(content.unread) or sum(map(len, cover.texts)) > _MAX_NOTE_BYTES
        found.linked_hosts = cover.linked_hosts
    return found


class _Search:
    def __init__(self, max_bytes: int) -> None:
        self.found, self._room = Enclosed(), max_bytes

    def unpacked(self, data: bytes) -> Iterator[bytes]:
        """Each is cut just past the room that is left, which `read` then refuses."""
        try:
            if data.startswith(b"\x1f\x8b"):
                # Unlike the gzip module, this passes over the line end that some reporters add.
                yield zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, self._room + 1)
            elif data.startswith(b"PK\3\4"):
                yield from self._members(data)
            else:
                yield data
        except (zlib.error, zipfile.BadZipFile, EOFError, RuntimeError, ValueError, OSError):
            raise BadReportError("its archive is damaged or locked") from None

    def _members(self, data: bytes) -> Iterator[bytes]:
        if data.count(b"PK\1\2") > _MAX_FILES:
            raise BadReportError("it has too many files")
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                # The library puts no bound on what the other methods expand to.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise BadReportError("its archive is packed in an unusual way")
                if member.file_size:
                    with archive.open(member) as file:
                        yield file.read(self._room + 1)

    def read(self, document: bytes) -> bool:
        """Whether it is a report."""
        self._room -= len(document)
        if self._room < 0:
            raise BadReportError("it is too large")
        if (report := read_report(document)) and report not in self.found.reports:
            if len(self.found.reports) == _MAX_FILES:
                raise BadReportError("it has too many files")
            self.found.reports.append(report)
        return report is not None

    def read_text(self, text: Text) -> bool:
        is_xml = not text.is_html and text.utf8[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        return is_xml and self.read(text.utf8)
