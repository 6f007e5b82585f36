"""Every file is known by its name and its content, wherever it is."""

import binascii
import gzip
import io

import pytest

from mailguard.message.attachments import opened, walk
from mailguard.message.attachments.listing import attachments_of
from mailguard.message.parsed import ParsedMessage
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


def listed(raw):
    return [(one.name, "/".join(one.extensions), one.problem) for one in attachments_of(ParsedMessage(raw))]


def test_a_program_is_known_under_any_name():
    [found] = attachments_of(ParsedMessage(with_file("photo.jpg", PROGRAM)))
    assert (found.name, found.extensions, found.problem) == ("photo.jpg", ("exe",), "")
    assert found.types[0] == "application/x-dosexec"


@pytest.mark.parametrize(
    "text", [b"MZ is a motorcycle.", b"BM, PK and others", b"It starts with %PDF-1.4, as all do.", b""]
)
def test_text_is_not_taken_for_anything_else(text):
    assert listed(with_file("notes", text)) == [("notes", "", "")]


@pytest.mark.parametrize(
    "parameter",
    [
        'filename="Grüße.exe"',
        'filename="=?iso-8859-1?q?Gr=FC=DFe=2Eexe?="',
        "filename*=utf-8''Gr%C3%BC%C3%9Fe%2Eexe",
        "filename*0*=iso-8859-1''Gr%FC%DFe.e; filename*1=xe",
        'filename="../up/Grüße.exe. . "',
        'filename="Grüße.e\u200bxe"',
    ],
)
def test_a_name_is_given_as_it_would_be_saved(parameter):
    raw = with_parts(part(b"x", headers=f"Content-Disposition: attachment; {parameter}"))
    assert listed(raw) == [("Grüße.exe", "", "")]


FINDER_INFO = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(150)


@pytest.mark.parametrize("name", ["._photos.zip", "._photos.rar", "._setup.dmg"])
def test_what_a_mac_notes_of_an_archive_is_no_damaged_archive(name):
    raw = with_file("a.zip", zipped({f"__MACOSX/{name}": FINDER_INFO}))
    assert listed(raw) == [("a.zip", "zip", ""), (name, "", "")]


def test_an_archive_cannot_hide_behind_such_a_note():
    found = listed(with_file("._a.rar", FINDER_INFO + rar("a.js", b"x")))
    assert any(name == "a.js" or problem for name, _, problem in found)


def test_a_line_end_after_a_gzip_file_is_no_damage():
    raw = with_file("report.xml.gz", gzip.compress(b"<feedback/>") + b"\r\n")
    assert listed(raw) == [("report.xml.gz", "gz", ""), ("report.xml", "", "")]


def test_both_names_of_a_part_count():
    headers = "Content-Type: text/plain; name=a.bat\nContent-Disposition: inline; filename=a.txt"
    assert listed(with_parts(part(b"x", headers=headers))) == [("a.txt", "", ""), ("a.bat", "", "")]


UUENCODED = "begin 644 a.bin\n" + binascii.b2a_uu(PROGRAM[:45]).decode() + "`\nend"
HEAD = "Content-Type: image/png; name=a.bin\nContent-Transfer-Encoding: "
CARRIERS = {
    "quoted-printable": with_parts(f"{HEAD}quoted-printable\n\n{binascii.b2a_qp(PROGRAM).decode()}"),
    "uuencode": with_parts(f"{HEAD}x-uuencode\n\n{UUENCODED}"),
    "uuencoded in the text": message(f"Hello.\n{UUENCODED}"),
    "padded base64": with_parts(part(PROGRAM, "a.bin").replace("\n\n", "\n\n" + " \n" * 50_000)),
    "the whole message": part(PROGRAM, "a.bin").encode(),
    "an attached message": message(
        with_file("a.bin", PROGRAM).decode().replace("\r", ""), headers="Content-Type: message/rfc822\n"
    ),
}


@pytest.mark.parametrize("how", CARRIERS)
def test_any_encoding(how):
    assert listed(CARRIERS[how]) == [("a.bin", "exe", "")]


@pytest.mark.parametrize(
    "format", ["zip", "7zip", "iso9660", "ustar", "ustar gzip", "ustar bzip2", "ustar xz", "ustar zstd"]
)
def test_members_of_nested_archives(format):
    inner = zipped({"folder/Grüße.txt": PROGRAM})
    found = listed(with_file("outer", archived({"inner.dat": inner}, *format.split())))
    assert found[-2:] == [("inner.dat", "zip", ""), ("Grüße.txt", "exe", "")]
    assert all(extensions and not problem for _, extensions, problem in found)


def test_a_message_in_an_archive():
    raw = with_file("a.zip", zipped({"a.eml": with_file("a.bin", PROGRAM)}))
    assert listed(raw)[-1] == ("a.bin", "exe", "")


def test_the_name_that_gzip_keeps():
    with gzip.GzipFile("run.js", "wb", fileobj=(output := io.BytesIO())) as file:
        file.write(b"text")
    assert [name for name, *_ in listed(with_file("a.txt.gz", output.getvalue()))] == [
        "a.txt.gz",
        "a.txt",
        "run.js",
    ]


def test_a_zip_behind_a_picture():
    raw = with_file("a.zip", qr_code("x") + zipped({"a.exe": PROGRAM}))
    assert listed(raw) == [("a.zip", "zip", ""), ("a.exe", "exe", "")]


def test_a_document_is_no_archive_but_shows_what_was_put_in_it():
    assert listed(with_file("a", word("Hi", others={"word/media/1.png": qr_code("x")}))) == [
        ("a", "docx", "")
    ]
    assert listed(with_file("a", word("Hi", others={"word/vbaProject.bin": "x"})))[0] == ("a", "docm", "")
    assert listed(with_file("a", word("Hi", others={"word/b.xml": PROGRAM})))[1] == ("b.xml", "exe", "")
    package = b"\0\0\0\0\2\0run.bat\0C:\\run.bat\0\0\0\3\0\2\0\0\0x\0\3\0\0\0rem"
    embedded = {"word/embeddings/1.bin": compound("\x01Ole10Native", package)}
    assert listed(with_file("a", word("Hi", others=embedded)))[-2:] == [("run.bat", "", ""), ("x", "", "")]


@pytest.mark.parametrize("cipher", ["zipcrypt", "aes256"])
def test_an_encrypted_archive_still_shows_its_names(cipher):
    locked = archived({"a.exe": PROGRAM}, "zip", options=f"zip:encryption={cipher}", passphrase="secret")
    found = listed(with_file("outer.zip", zipped({"inner.zip": locked})))
    assert found == [("outer.zip", "zip", ""), ("inner.zip", "zip", "encrypted"), ("a.exe", "", "")]


def test_rar():
    assert listed(with_file("a", rar("b.jpg", PROGRAM))) == [("a", "rar", ""), ("b.jpg", "exe", "")]
    assert listed(with_file("a", rar("b.js", b"?", locked=True))) == [
        ("a", "rar", "encrypted"),
        ("b.js", "", ""),
    ]


def test_encrypted_documents():
    assert listed(with_file("a", pdf("Hi", locked=True))) == [("a", "pdf", "encrypted")]
    assert listed(with_file("a", compound("EncryptedPackage", b""))) == [("a", "", "encrypted")]


def test_damage_is_a_fact_except_in_a_picture():
    assert listed(with_file("a", zipped({"b": "c"})[:40])) == [("a", "zip", "unreadable")]
    assert listed(with_file("a", qr_code("x")[:60])) == [("a", "png", "")]


def test_too_deep():
    content = PROGRAM
    for _ in range(walk.MAX_DEPTH):
        content = zipped({"a": content})
    assert listed(with_file("a", content))[-1] == ("a", "exe", "")
    assert listed(with_file("a", zipped({"a": content})))[-1] == ("a", "zip", "limit")


def test_too_many_members():
    found = listed(with_file("a", zipped(dict.fromkeys(map(str, range(walk.MAX_MEMBERS + 1)), ""))))
    assert (found[0], len(found)) == (("a", "zip", "limit"), 1 + walk.MAX_MEMBERS)


def test_a_bomb_does_not_hide_its_neighbour():
    found = listed(
        with_file("a", zipped({"big": b"%PDF-1.4\n" + bytes(walk.MAX_UNPACKED_BYTES), "b": PROGRAM}))
    )
    assert found == [("a", "zip", "limit"), ("big", "pdf", ""), ("b", "exe", "")]


def test_too_many_archives(monkeypatch):
    monkeypatch.setattr(opened, "MAX_OPENED", 1)
    found = listed(with_parts(*[part(zipped({"b": ""}), "a")] * 2))
    assert found == [("a", "zip", ""), ("b", "", ""), ("a", "zip", "limit")]


def test_too_many_parts():
    assert ("", "", "limit") in listed(with_parts(*["\nx"] * 2001))
