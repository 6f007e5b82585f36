"""Made-up attachments. None of them does anything."""

import base64
import io
import struct
import zipfile
import zlib

import libarchive
import zxingcpp
from PIL import Image

from tests.support.mail import message

PROGRAM = b"MZ\x90\x00" + bytes(56) + b"\x40\0\0\0PE\0\0" + bytes(200)
"""The start of a Windows program, with no code."""


def part(content, name="", headers=None):
    headers = headers or f'Content-Type: application/octet-stream; name="{name}"'
    return f"{headers}\nContent-Transfer-Encoding: base64\n\n{base64.encodebytes(content).decode()}"


def with_parts(*parts, text="See the attachment.", subject="Hello"):
    body = "".join(f"--cut\n{one}\n" for one in (f"\n{text}", *parts)) + "--cut--"
    return message(body, subject, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=cut\n")


def with_file(name, content, **details):
    return with_parts(part(content, name), **details)


def zipped(members):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def archived(members, *format, **options):
    output = io.BytesIO()
    with libarchive.custom_writer(lambda block: output.write(bytes(block)), *format, **options) as archive:
        for name, content in members.items():
            archive.add_file_from_memory(name, len(content), content)
    return output.getvalue()


def rar(name, content, locked=False):
    """Version 4, with one member that is stored as it is."""

    def block(kind, flags, fields):
        header = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    size, checksum = len(content), zlib.crc32(content)
    fields = struct.pack("<IIBIIBBHI", size, size, 2, checksum, 0, 29, 0x30, len(name), 0x20) + name.encode()
    member = block(0x74, 0x8000 | 0x4 * locked, fields) + content
    return b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6)) + member + block(0x7B, 0, b"")


def qr_code(text, format="PNG"):
    code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode).to_image(scale=5)
    Image.fromarray(code).save(output := io.BytesIO(), format)
    return output.getvalue()


def pdf(text="", link="", locked=False):
    drawing = f"BT /F1 8 Tf 20 700 Td ({text}) Tj ET"
    annotation = f"<</Subtype/Link/Rect[0 0 99 99]/A<</S/URI/URI({link})>>>>" if link else ""
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Annots[{annotation}]"
        "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
        f"<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>",
    ]
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    lock = "/Encrypt 5 0 R/ID[<01><01>]" if locked else ""
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{lock}>>\n%%EOF\n".encode()


def open_xml(parts, link=""):
    relation = f'<Relationships><Relationship TargetMode="External" Target="{link}"/></Relationships>'
    return zipped({"[Content_Types].xml": "<Types/>", "_rels/.rels": relation, **parts})


def word(text, link="", others=()):
    # Word cuts a word in two wherever it was once edited.
    runs = "".join(f"<w:r><w:t>{piece}</w:t></w:r>" for piece in (text[:3], text[3:]))
    return open_xml(
        {"word/document.xml": f"<w:document><w:p>{runs}</w:p></w:document>", **dict(others)}, link
    )


def compound(stream, content):
    """A compound file with one stream: a header, the table of sectors, the directory and eight sectors."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, child, start, size):
        layout = "<64sHBBIII36xIQ"
        return struct.pack(
            layout, name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, free, child, start, size
        )

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    table = struct.pack("<10I", 0xFFFFFFFD, end, *range(3, 10), end)
    directory = entry("Root Entry", 5, 1, end, 0) + entry(stream, 2, free, 2, 4096)
    return (
        header.ljust(512, b"\xff")
        + table.ljust(512, b"\xff")
        + directory.ljust(512, b"\0")
        + content.ljust(4096, b"\0")
    )
