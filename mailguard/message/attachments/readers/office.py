"""The text and links of Office Open XML and OpenDocument files."""

import contextlib
import re
from collections.abc import Iterator
from io import BytesIO
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

import olefile

from mailguard.message.attachments import formats
from mailguard.message.attachments.formats import Format, application
from mailguard.message.attachments.readers import Finding, links_in
from mailguard.message.mime.unread import ProblemError

_OPEN_XML = "vnd.openxmlformats-officedocument."
# By their folder: without macros, and with them.
_MICROSOFT = {
    "word": (f"{_OPEN_XML}wordprocessingml.document", "vnd.ms-word.document.macroenabled.12", "doc"),
    "xl": (f"{_OPEN_XML}spreadsheetml.sheet", "vnd.ms-excel.sheet.macroenabled.12", "xls"),
    "ppt": (
        f"{_OPEN_XML}presentationml.presentation",
        "vnd.ms-powerpoint.presentation.macroenabled.12",
        "ppt",
    ),
}
_OPEN_DOCUMENT = {"text": "odt", "spreadsheet": "ods", "presentation": "odp", "graphics": "odg"}
_MACRO_TYPE = re.compile(r"vbaproject$|macrosheet")
_OWN_PARTS = re.compile(r"(?i)mimetype|.*\.(?:xml|rels|vml|rdf|emf|wmf|odttf)|.*/printerSettings\d*\.bin")
_SHOWN_PARTS = re.compile(
    r"content\.xml|word/(?:document|header|footer|footnotes)\d*\.xml|ppt/slides/[^/]+\.xml"
    r"|xl/(?:sharedStrings|drawings/[^/]+|worksheets/[^/]+)\.xml"
)
_BREAKS = frozenset(("p", "h", "si", "is", "br", "tab", "s", "line-break", "f"))
_FIELDS = ("instrText", "f")
_MAX_XML_BYTES, _MAX_PART_BYTES = 4 * 1024 * 1024, 1024 * 1024


def format_of(archive: ZipFile) -> Format | None:
    names = archive.namelist()
    if "[Content_Types].xml" in names:
        types = _content_types(archive)
        has_macros = any(_MACRO_TYPE.search(kind) for kind in types) or any(
            _is_macros(archive, entry) for entry in archive.infolist()
        )
        for folder, (plain, with_macros, stem) in _MICROSOFT.items():
            is_declared = any(
                f"{main}.main+xml" in kind for main in (plain, with_macros[:-3]) for kind in types
            )
            if is_declared or any(name.startswith(f"{folder}/") for name in names):
                subtype, extension = (with_macros, f"{stem}m") if has_macros else (plain, f"{stem}x")
                return application(subtype, extension, "zips")
    if "mimetype" in names and "content.xml" in names:
        kind = _start(archive, archive.getinfo("mimetype"), 100).decode(errors="replace").rpartition(".")[2]
        if kind in _OPEN_DOCUMENT:
            return application(f"vnd.oasis.opendocument.{kind}", _OPEN_DOCUMENT[kind], "zips")
    return None


def _content_types(archive: ZipFile) -> set[str]:
    """The content types of the parts, in lower case. Office goes by these, not by a part's name."""
    names = {f"/{name}".lower() for name in archive.namelist()}
    extensions = {name.rpartition(".")[2] for name in names if not _OWN_PARTS.fullmatch(name[1:])}
    types: set[str] = set()

    def declare(tag: str, attributes: dict[str, str]) -> None:
        name, extension = (attributes.get(key, "").lower() for key in ("PartName", "Extension"))
        if name in names or extension in extensions:
            types.add(attributes.get("ContentType", "").lower())

    parser = expat.ParserCreate()
    parser.StartElementHandler = declare
    with contextlib.suppress(expat.ExpatError):
        parser.Parse(_start(archive, archive.getinfo("[Content_Types].xml")), False)
    return types


def _is_macros(archive: ZipFile, entry: ZipInfo) -> bool:
    if entry.filename.lower().endswith("vbaproject.bin"):
        return True
    if formats.by_signature(_start(archive, entry, 8)) != formats.COMPOUND:
        return False
    with contextlib.suppress(Exception):
        return bool(olefile.OleFileIO(BytesIO(archive.read(entry))).exists("VBA/dir"))
    return False


def is_markup(archive: ZipFile, entry: ZipInfo) -> bool:
    """Whether it is a part of the document itself, by its name and by its content."""
    if not _OWN_PARTS.fullmatch(entry.filename):
        return False
    head = _start(archive, entry, formats.HEAD_BYTES)
    return bool(head or not entry.file_size) and formats.by_signature(head) == formats.UNKNOWN


def read(archive: ZipFile) -> Iterator[Finding]:
    entries = archive.infolist()
    for entry in entries:
        if entry.filename == "META-INF/manifest.xml" and b"encryption-data" in _start(archive, entry):
            raise ProblemError("encrypted")
    # Links first, and cells last: a long sheet must not use up what may be read.
    parts = [entry for entry in entries if entry.filename.endswith(".rels")]
    shown = [entry for entry in entries if _SHOWN_PARTS.fullmatch(entry.filename)]
    parts += sorted(shown, key=lambda entry: "worksheets" in entry.filename)
    left = _MAX_XML_BYTES
    for entry in parts:
        if left <= 0:
            break
        left -= len(xml := _start(archive, entry))
        yield from _Part(all_is_text=entry.filename == "content.xml").read(xml)


def _start(archive: ZipFile, entry: ZipInfo, size: int = _MAX_PART_BYTES) -> bytes:
    """A part's first bytes. Empty if it cannot be unpacked, so that it cannot hide the others."""
    try:
        with archive.open(entry) as file:
            return file.read(size)
    except Exception:
        return b""


class _Part:
    def __init__(self, all_is_text: bool) -> None:
        self._all_is_text, self._tag = all_is_text, ""
        self._text: list[str] = []
        self._fields: list[str] = []

    def read(self, xml: bytes) -> Iterator[Finding]:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        parser.Parse(xml, False)
        yield from links_in("".join(self._fields))
        yield " ".join("".join(self._text).split())

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag.rpartition(":")[2]
        if attributes.get("TargetMode") == "External":
            self._fields.append(f" {attributes.get('Target', '')} ")
        elif target := attributes.get("xlink:href") or attributes.get("w:instr"):
            self._fields.append(f" {target} ")

    def _end(self, tag: str) -> None:
        self._tag = ""
        if tag.rpartition(":")[2] in _BREAKS:
            self._text.append(" ")
            self._fields.append(" ")

    def _characters(self, text: str) -> None:
        if self._tag in _FIELDS:
            self._fields.append(text)
        elif self._tag == "t" or self._all_is_text:
            self._text.append(text)
