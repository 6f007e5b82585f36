"""The body and the attachments in Outlook's winmail.dat (MS-OXTNEF).

The TNEF library obeys the counts that a file gives, so a few bytes can keep it busy for hours. This walk
takes a bounded number of steps, and keeps what it found before any damage.
"""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.media import TNEF_SIGNATURE
from mailguard.message.mime.unread import Problem

_MAX_STEPS = 20_000
# Attributes.
_PLAIN_BODY, _FILE_DATA, _FILE_TITLE = 0x800C, 0x800F, 0x8010
_NEXT_FILE, _PROPERTIES, _FILE_PROPERTIES, _CODE_PAGE = 0x9002, 0x9003, 0x9005, 0x9007
# Properties, and their types.
_BODY, _RTF, _HTML, _HTML_CODE_PAGE = 0x1000, 0x1009, 0x1013, 0x3FDE
_ATTACHED_OBJECT, _LONG_FILE_NAME, _FIRST_NAMED = 0x3701, 0x3707, 0x8000
_MULTIPLE, _OBJECT, _UTF16 = 0x1000, 0x0D, 0x1F
_COUNTED = (_OBJECT, 0x1E, _UTF16, 0x102)
_SIZES = {**dict.fromkeys((0x05, 0x06, 0x07, 0x14, 0x40), 8), 0x48: 16}
_GUID_BYTES = 16
_CHARSETS = {
    932: b"shift_jis", 936: b"gbk", 949: b"euc-kr", 950: b"big5", 20866: b"koi8-r", 21866: b"koi8-u",
    50220: b"iso-2022-jp", 51932: b"euc-jp", 51949: b"euc-kr", 54936: b"gb18030", 65001: b"utf-8",
    **{28590 + number: b"iso-8859-%d" % number for number in range(1, 16)},
}  # fmt: skip


@dataclass(slots=True)
class AttachedFile:
    name: bytes = b""
    data: bytes = b""


@dataclass(slots=True)
class Winmail:
    """Text and names are in UTF-8."""

    plain: bytes = b""
    html: bytes = b""
    compressed_rtf: bytes = b""
    files: list[AttachedFile] = field(default_factory=list)
    problem: Problem = ""


def read_tnef(data: bytes) -> Winmail:
    reader = _Reader()
    if data.startswith(TNEF_SIGNATURE):
        reader.read(data)
    found, charset = reader.found, reader.charset
    found.plain, found.html = (
        to_utf8(found.plain, charset),
        to_utf8(found.html, reader.html_charset or charset),
    )
    for file in found.files:
        file.name = to_utf8(file.name[:2000].rstrip(b"\0"), charset)
    return found


class _Reader:
    def __init__(self) -> None:
        self.found = Winmail()
        self.charset = self.html_charset = b""
        self._steps = iter(range(_MAX_STEPS))

    def read(self, data: bytes) -> None:
        found, at = self.found, len(TNEF_SIGNATURE) + 2
        for _ in self._steps:
            # Some programs leave a line end after the last attribute.
            if at + 9 > len(data):
                return
            _, attribute, _, size = struct.unpack_from("<BHHI", data, at)
            if at + 9 + size > len(data):
                found.problem = "unreadable"
            value, at = data[at + 9 : at + 9 + size], at + 9 + size + 2
            if attribute == _CODE_PAGE:
                self.charset = _charset(value)
            elif attribute == _PLAIN_BODY:
                found.plain = value.rstrip(b"\0")
            elif attribute == _NEXT_FILE:
                found.files.append(AttachedFile())
            elif attribute == _FILE_TITLE:
                # The title is cut to 8.3 letters, and so gives way to a long name.
                file = self._file()
                file.name = file.name or value
            elif attribute == _FILE_DATA:
                self._take_data(value)
            elif attribute in (_PROPERTIES, _FILE_PROPERTIES):
                with contextlib.suppress(struct.error):
                    for name, content in self._properties(value):
                        self._take_property(name, content)
        found.problem = "limit"

    def _take_property(self, name: int, value: bytes) -> None:
        found = self.found
        if name == _BODY:
            found.plain = value.rstrip(b"\0")
        elif name == _HTML:
            found.html = value
        elif name == _RTF:
            found.compressed_rtf = value
        elif name == _HTML_CODE_PAGE:
            self.html_charset = _charset(value)
        elif name == _LONG_FILE_NAME and value.strip(b"\0"):
            self._file().name = value
        elif name == _ATTACHED_OBJECT:
            self._take_data(value)

    def _file(self) -> AttachedFile:
        if not self.found.files:
            self.found.files.append(AttachedFile())
        return self.found.files[-1]

    def _take_data(self, data: bytes) -> None:
        """A second content must not hide the first."""
        if (file := self._file()).data not in (b"", data):
            self.found.files.append(file := AttachedFile(file.name))
        file.data = data

    def _properties(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        at = 4
        for _ in self._steps:
            kind, name = struct.unpack_from("<HH", data, at)
            at += 4
            if name >= _FIRST_NAMED:
                has_text_name, size = struct.unpack_from("<II", data, at + _GUID_BYTES)
                at += _GUID_BYTES + 8 + (_padded(size) if has_text_name else 0)
            count, single = 1, kind & ~_MULTIPLE
            if kind & _MULTIPLE or single in _COUNTED:
                count, at = struct.unpack_from("<I", data, at)[0], at + 4
            for _ in zip(range(count), self._steps, strict=False):
                size = _SIZES.get(single, 4)
                if single in _COUNTED:
                    size, at = struct.unpack_from("<I", data, at)[0], at + 4
                value, at = data[at : at + size], at + _padded(size)
                if single == _UTF16:
                    value = value.decode("utf-16-le", "replace").encode()
                yield name, value[_GUID_BYTES:] if single == _OBJECT else value


def _padded(size: int) -> int:
    return size + -size % 4


def _charset(value: bytes) -> bytes:
    code_page = int.from_bytes(value[:4], "little")
    return _CHARSETS.get(code_page, b"windows-%d" % code_page)
