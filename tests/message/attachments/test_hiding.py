"""A file that a recipient could open is listed, or the message has a problem. Honest files have none."""

import base64
import binascii
import io
import random
import struct
import zlib
from pathlib import Path
from uuid import UUID

import pypdf
import pytest

from mailguard.message.attachments import extra, walk
from mailguard.message.attachments.listing import attachments_of
from mailguard.message.attachments.reading import read_files
from mailguard.message.parsed import ParsedMessage
from tests.message.mime.test_formats import SIGNED_DATA_START, attached_file, calendar, winmail
from tests.support.files import (
    PROGRAM,
    archived,
    compound,
    part,
    pdf,
    qr_code,
    rar,
    with_file,
    with_parts,
    word,
    zipped,
)
from tests.support.mail import message

SAMPLES = Path(__file__).parent / "samples"
SCRIPT = b"WScript.Echo(1)"
ZIP = zipped({"run.js": SCRIPT})
BULK = random.Random(1).randbytes(7 * 1024 * 1024)


def sample(name):
    return (SAMPLES / f"{name}.eml").read_bytes()


def seen(raw):
    """The extensions by name and by content, and the problems."""
    files = attachments_of(ParsedMessage(raw))
    extensions = {kind for file in files for kind in (file.name.lower().rpartition(".")[2], *file.extensions)}
    return extensions, {file.problem for file in files} - {""}


def signed(content):
    pieces = (content[at : at + 1000] for at in range(0, len(content), 1000))
    return SIGNED_DATA_START + b"".join(b"\4\x82" + len(it).to_bytes(2) + it for it in pieces) + bytes(6)


def counted(data):
    return struct.pack("<I", len(data)) + data


def package(label, path):
    return b"\2\0%b\0%b\0\0\0\3\0" % (label, label) + counted(path + b"\0") + counted(SCRIPT)


def rtf_object(kind, content):
    ole = b"\1\5\0\0\2\0\0\0" + counted(kind + b"\0") + bytes(8) + counted(content)
    return rb"{\rtf1 Hi{\object\objemb{\*\objdata %b}}}" % ole.hex("\n", 40).encode()


def ole_package():
    return compound("\x01oLE10nATIVE", counted(package(b"run.js", b"run.js")))


def pdf_with(name, content, password=None):
    writer = pypdf.PdfWriter()
    writer.add_blank_page(99, 99)
    writer.add_attachment(name, content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(output := io.BytesIO())
    return output.getvalue()


def pdf_with_packed_file():
    """The file's name is in a compressed stream of objects, and its key is spelt with an escape."""
    packed = zlib.compress(b"5 0 <</F(run.js)/#45F<</F 3 0 R>>>>")
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/AF[5 0 R]>>",
        b"<</Type/Pages/Kids[6 0 R]/Count 1>>",
        b"<</Length 1>>stream\nx\nendstream",
        b"<</Type/ObjStm/N 1/First 4/Filter/FlateDecode/Length %d>>stream\n%b\nendstream"
        % (len(packed), packed),
        None,
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>",
    ]
    data, table = b"%PDF-1.5\n", bytes(4)
    for number, body in enumerate(objects, 1):
        table += struct.pack(">BHB", 1, len(data), 0) if body else struct.pack(">BHB", 2, 4, 0)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body) if body else b""
    index = (
        b"7 0 obj\n<</Type/XRef/Size 7/W[1 2 1]/Root 1 0 R/Length 28>>stream\n%b\nendstream\nendobj\n" % table
    )
    return data + index + b"startxref\n%d\n%%%%EOF\n" % len(data)


def onenote(content, extension=""):
    start, file = (
        UUID(guid).bytes_le
        for guid in ("7B5C52E4-D88C-4DA7-AEB1-5378D02996D3", "BDE316E7-2665-4511-A4C4-8D4D0B7A9EAC")
    )
    reference = f"<ifndf>{{{UUID(int=1)}}}".encode("utf-16-le")
    declared = reference + struct.pack("<I", len(extension)) + extension.encode("utf-16-le")
    return (
        start + bytes(99) + declared * bool(extension) + file + struct.pack("<Q12x", len(content)) + content
    )


def rar_with_comment():
    plain = rar("run.js", SCRIPT)
    comment = struct.pack("<HBHHHBBH", 0, 0x75, 0, 17, 9, 20, 0x33, 0) + b"abcd"
    header = struct.pack("<BHH", 0x73, 0x2, 13 + len(comment)) + bytes(6)
    return plain[:7] + struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header + comment + plain[20:]


def uuencoded(name, content):
    lines = (binascii.b2a_uu(content[at : at + 45], backtick=True) for at in range(0, len(content), 45))
    return f"begin 644 {name}\n{b''.join(lines).decode()}`\nend\n"


def named(header):
    return with_parts(part(SCRIPT, headers=f"Content-Type: text/plain\n{header}"))


def after_bulk():
    return with_parts(part(BULK, "film.mp4"), part(SCRIPT, "run.js"))


def with_udf():
    image = bytearray(archived({"a.txt": b"a"}, "iso9660"))
    image[32768 + 3 * 2048 : 32768 + 3 * 2048 + 7] = b"\0NSR02\1"
    return bytes(image)


def slides():
    return compound(
        "PowerPoint Document",
        struct.pack("<HH", 0x10, 0x1011) + counted(bytes(4) + zlib.compress(ole_package())),
    )


WINMAIL = winmail(attached_file(b"run.js", SCRIPT))
DOWNLOAD = (
    f'<a download="a.zip" href="data:image/png;base64,{base64.b64encode(ZIP).decode()}">Go</a>'.encode()
)
INVITE = calendar('ATTACH;X-A="a:b";X-APPLE-FILENAME=run.js;ENCODING=BASE64:YW', " Jj")
FILES = {
    "zips joined": ("a.zip", lambda: ZIP + zipped({"a.txt": "a"})),
    "zips joined, in a zip": ("a", lambda: zipped({"b": zipped({"c.zip": ZIP}) + zipped({"a.txt": "a"})})),
    "data before a zip": ("a.rar", lambda: b"x" * 99_999 + ZIP),
    "a PDF before a zip": ("a.pdf", lambda: pdf("Hi") + ZIP),
    "a folder with content": ("a", lambda: zipped({"run.js/": SCRIPT})),
    "tars joined": ("a", lambda: archived({"a": b"a"}, "ustar") + archived({"run.js": SCRIPT}, "ustar")),
    "cpio": ("a", lambda: archived({"run.js": SCRIPT}, "cpio_newc")),
    "an old RAR with a comment": ("a", rar_with_comment),
    "PDF": ("a", lambda: pdf_with("run.js", SCRIPT)),
    "a zip in a PDF that only forbids changes": ("a", lambda: pdf_with("a", ZIP, password="")),
    "packed in a PDF": ("a", pdf_with_packed_file),
    "the last of many PDFs": (
        "a",
        lambda: zipped({f"{n}.pdf": pdf("Hi") for n in range(25)} | {"z": pdf_with("run.js", SCRIPT)}),
    ),
    "OneNote": ("a", lambda: onenote(SCRIPT, ".js")),
    "a package in RTF": ("a", lambda: rtf_object(b"Package", package(b"a.pdf", b"C:\\run.js"))),
    "a compound file in RTF": ("a", lambda: rtf_object(b"Word.Document.8", ole_package())),
    "a package in old PowerPoint": ("a", slides),
    "a newer file in an old one": ("a", lambda: compound("Package", ZIP)),
    "winmail.dat in a zip": ("a", lambda: zipped({"b": WINMAIL})),
    "winmail.dat by another name": ("a.bin", lambda: WINMAIL),
    "late in winmail.dat": ("winmail.dat", lambda: winmail(attached_file(b"a", BULK)) + WINMAIL[6:]),
    "late in S/MIME": ("smime.p7m", lambda: signed(after_bulk())),
    "late in a message": ("a.eml", after_bulk),
    "a signed file": ("run.js.p7m", lambda: signed(SCRIPT)),
    "a signed file in a zip": ("a", lambda: zipped({"b.p7m": signed(ZIP)})),
    "an invitation": ("a.ics", lambda: INVITE),
    "an invitation in a zip": ("a", lambda: zipped({"b.ics": INVITE})),
    "a web archive in a zip": ("a", lambda: zipped({"b.mht": with_file("run.js", SCRIPT)})),
    "a download in a page": ("a.html", lambda: DOWNLOAD),
    "a download in a page in a zip": ("a", lambda: zipped({"b.htm": DOWNLOAD})),
}
HEADERS = [
    "Content-Disposition: attachment; filename=scan (1).js",
    "Content-Disposition: attachment; filename='run.js'",
    "Content-Disposition: attachment; filename=a.txt; filename=run.js",
    "Content-Disposition: attachment; filename=run.js; filename*=utf-8''a.txt",
    "Content-Disposition: attachment; filename*0=run; filename*1=.js; filename*=utf-8''a.txt",
    "Content-Disposition: attachment;\nfilename=run.js",
    "Content-Disposition: filename=run.js",
    "Content-Type: text/plain; name=run.js",
    f'Content-Disposition: attachment; filename="{"a" * 3000}.js"',
]


@pytest.mark.parametrize("how", FILES)
def test_a_script_inside_a_file(how):
    name, content = FILES[how]
    extensions, problems = seen(with_file(name, content()))
    assert "js" in extensions
    assert not problems or "RAR" in how


@pytest.mark.parametrize("header", HEADERS, ids=range(len(HEADERS)))
def test_a_name_that_some_mail_program_would_use(header):
    assert "js" in seen(named(header))[0]


@pytest.mark.parametrize(
    ("name", "extension"),
    [
        *[(name, "exe") for name in ("zips-joined", "pdf-embedded", "onenote-embedded", "invite-with-file")],
        ("winmail-101-files", "exe"),
        ("name-3d", "vbs"),
        ("name-unindented-script", "js"),
    ],
)
def test_reported_messages(name, extension):
    assert extension in seen(sample(name))[0]


def test_uuencoded_files_are_all_opened():
    assert seen(message(uuencoded("a.txt", b"words") * 60 + uuencoded("a", ZIP))) == (
        {"txt", "a", "zip", "js"},
        set(),
    )


def test_a_message_that_is_declared_a_page():
    inner = part(with_file("run.js", SCRIPT), headers="Content-Type: text/html; name=a.eml")
    assert "js" in seen(with_parts(inner))[0]


def test_a_program_that_unpacks_itself_is_still_a_program():
    assert seen(with_file("a", PROGRAM + ZIP)) == ({"a", "exe", "zip", "js"}, set())


def test_a_pdf_is_looked_into_without_the_extra(monkeypatch):
    monkeypatch.setattr("mailguard.message.attachments.readers.pdf._READS_PAGES", False)
    monkeypatch.setattr(walk, "is_installed", lambda reader: reader not in extra._LIBRARIES)
    walk.Walk((lines := []).append).run("a", zipped({"b": pdf_with("run.js", SCRIPT), "c": rar("d", b"")}))
    found = {line.attachment.name: line.attachment.problem for line in lines if line.attachment}
    assert found == {"a": "", "b": "", "run.js": "", "c": "unreadable"}


def declaring(content_type):
    return f'<Types><Override PartName="/word/a.dat" ContentType="{content_type}"/></Types>'


@pytest.mark.parametrize("part_name", ["word/a.dat", "word/absent.dat"])
def test_macros_under_another_name(part_name):
    parts = {"[Content_Types].xml": declaring("application/vnd.ms-office.vbaProject"), part_name: "x"}
    assert ("docm" in seen(with_file("a", word("Hi", others=parts)))[0]) == (part_name == "word/a.dat")


PADDING = "".join(f"X-{number}: a\n" for number in range(1001))
ENVELOPED = bytes.fromhex("3080 06092a864886f70d010703 a080")
NOTED = {
    "ARJ": (lambda: sample("unopened-archive"), "unreadable"),
    "WIM in a zip": (lambda: with_file("a", zipped({"b": b"MSWIM\0\0\0"})), "unreadable"),
    "a disk that is known by name": (lambda: with_file("a.vhd", bytes(9999)), "unreadable"),
    "data before a 7z": (lambda: with_file("a.7z", b"x" * 99 + archived({"a": b"a"}, "7zip")), "unreadable"),
    "an ISO with a UDF side": (lambda: with_file("a", with_udf()), "unreadable"),
    "a nameless script in OneNote": (lambda: with_file("a", onenote(SCRIPT)), "unreadable"),
    "a disguised object in RTF": (lambda: with_file("a", rb"{\rtf1{\*\objdata 01{\*\a b}05}}"), "unreadable"),
    "a piece of a message": (lambda: message(headers="Content-Type: message/partial; id=a\n"), "unreadable"),
    "two types": (lambda: b"Content-Type: text/plain\r\n" + with_file("run.js", SCRIPT), "unreadable"),
    "encrypted S/MIME": (lambda: with_file("smime.p7m", ENVELOPED), "encrypted"),
    "many headers": (lambda: message(headers=PADDING + "X-Last: a\n"), "limit"),
    "many headers in a part": (lambda: named(PADDING + "X-Last: a"), "limit"),
    "many parameters": (lambda: named("Content-Disposition: a" + "; b=c" * 201 + "; filename=a.js"), "limit"),
    "false boundaries": (lambda: with_parts("\n" + "--cutx\n" * 50_001, part(SCRIPT, "a.js")), "limit"),
    "a limit in a message in a zip": (
        lambda: with_file("a", zipped({"b.eml": named(PADDING + "A: b")})),
        "limit",
    ),
}


@pytest.mark.parametrize("how", NOTED)
def test_what_is_not_looked_into_is_noted(how):
    raw, problem = NOTED[how]
    assert seen(raw())[1] == {problem}


HONEST = {
    "design.vhd": b"entity adder is\nend;",
    "numbers.dat": b"1 2 3",
    "invoices.zip": zipped({f"{number}.pdf": pdf("Hi") for number in range(30)}),
    "site.zip": zipped({f"{number}.html": "<p>Hi" for number in range(200)}),
    "stored.zip": archived({"a.zip": zipped({"a": "b"})}, "zip", options="zip:compression=store"),
    "invoice.pdf": pdf_with("invoice.xml", b"<a/>"),
    "contract.pdf.p7m": signed(pdf("Hi")),
    "notes.one": onenote(qr_code("a"), ".png"),
    "drawing.rtf": rtf_object(b"PBrush", b"BM" + bytes(99)),
    "logo.html": b'<img src="data:image/png;base64,AAAA">',
    "server.log": b"a line\n" * 1_300_000,
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_file_has_no_problem(name):
    kind = "text/plain" if name.endswith(".log") else "application/octet-stream"
    files = attachments_of(
        ParsedMessage(with_parts(part(HONEST[name], headers=f"Content-Type: {kind}; name={name}")))
    )
    assert not any(file.problem for file in files)
    assert len(files) == len(set(files))


LINKED = "<a href='https:prize&period;example/go'>Sign in</a>"
PAGES = {
    "a.html": "".join(f"<a href='https://decoy.example/{'a' * 99}{n}'>a</a>" for n in range(999)) + LINKED,
    "a.svg": f'<svg xmlns="http://www.w3.org/2000/svg">{LINKED.replace("href", "xlink:href")}</svg>',
    "b.svg": f'<svg><iframe src="data:text/html;base64,{base64.b64encode(LINKED.encode()).decode()}"/></svg>',
    "c.html": LINKED.encode("utf-16"),
    "a.hta": f"<html>{LINKED}",
    "a.eml": message(LINKED, headers="Content-Type: text/html\n"),
}


@pytest.mark.parametrize("name", PAGES)
def test_the_links_of_a_page_in_an_archive(name):
    read_files(parsed := ParsedMessage(with_file("a.zip", zipped({name: PAGES[name]}))))
    assert set(parsed.linked_hosts) - {"decoy.example"} == {"prize.example"}
