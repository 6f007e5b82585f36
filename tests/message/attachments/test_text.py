"""What documents and QR codes say counts as the message's own text."""

import io
import subprocess
import sys

import pytest
from PIL import Image, ImageOps

from mailguard.learning.training.intake import Material
from mailguard.message.attachments import extra, opened
from mailguard.message.attachments.listing import attachments_of
from mailguard.message.attachments.reading import read_files
from mailguard.message.parsed import ParsedMessage
from tests.support.files import (
    archived,
    compound,
    open_xml,
    part,
    pdf,
    qr_code,
    with_file,
    with_parts,
    word,
    zipped,
)
from tests.support.mail import VOCABULARY, sample
from tests.support.site import Site

TEXT, LINK = "Claim your prize today", "https://prize.example/go"
DOCUMENTS = {
    "pdf": pdf(TEXT, LINK),
    "docx": word(TEXT, LINK),
    "xlsx": open_xml(
        {
            "xl/sharedStrings.xml": f"<sst><si><t>{TEXT}</t></si></sst>",
            "xl/worksheets/sheet1.xml": f'<worksheet><c><f>HYPERLINK("{LINK}")</f><v>7</v></c></worksheet>',
        }
    ),
    "pptx": open_xml({"ppt/slides/slide1.xml": f"<p:sld><a:p><a:t>{TEXT}</a:t></a:p></p:sld>"}, LINK),
    "odt": zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.text",
            "content.xml": f'<text:p><text:a xlink:href="{LINK}">{TEXT}</text:a></text:p>',
        }
    ),
    "doc": compound("WordDocument", bytes(512) + f'{TEXT}\r\x13HYPERLINK "{LINK}"'.encode("utf-16-le")),
    "xls": compound("Workbook", bytes(512) + TEXT.encode() + bytes(4) + LINK.encode("utf-16-le")),
    "rtf": rb'{\rtf1 %b {\field{\*\fldinst HYPERLINK "%b"}{\fldrslt here}}}' % (TEXT.encode(), LINK.encode()),
}


def read(raw):
    read_files(message := ParsedMessage(raw))
    return message


@pytest.mark.parametrize("extension", DOCUMENTS)
def test_text_and_links(extension):
    message = read(with_file("a.bin", DOCUMENTS[extension]))
    assert TEXT.encode() in b"\n".join(message.texts)
    assert message.linked_hosts == ["prize.example"]
    assert [(one.extensions, one.problem) for one in attachments_of(message)] == [((extension,), "")]


def redrawn(change):
    change(Image.open(io.BytesIO(qr_code(LINK)))).save(output := io.BytesIO(), "PNG")
    return output.getvalue()


CODES = {
    **{format: qr_code(LINK, format) for format in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "PDF")},
    "white on black": redrawn(ImageOps.invert),
    "transparent": redrawn(
        lambda code: Image.merge("LA", (Image.new("L", code.size), ImageOps.invert(code)))
    ),
    "in a document": word("Scan this", others={"word/media/1.png": qr_code(LINK)}),
    "in a PDF in a zip": zipped({"a.pdf": qr_code(LINK, "PDF")}),
}


@pytest.mark.parametrize("kind", CODES)
def test_the_link_in_a_qr_code(kind):
    raw = with_parts(part(CODES[kind], headers="Content-Type: image/png"))
    assert read(raw).linked_hosts == ["prize.example"]


def test_it_is_scored_and_taught_alike(tmp_path):
    site = Site(tmp_path).trained()
    for label, words in VOCABULARY.items():
        raw = with_file("a.pdf", pdf(words, LINK), text="")
        result = site.result(raw)
        assert result.overall.verdict == label
        assert (b"url", b"prize.example/go") in result.passages
        assert Material.of(raw, site.config).passages[: len(result.passages)] == result.passages


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(opened, "is_installed", lambda reader: reader not in extra._LIBRARIES)
    files = {"a": qr_code("one"), "b": archived({"x": b"y"}, "7zip"), "c": word("three")}
    message = read(with_parts(*[part(content, name) for name, content in files.items()]))
    assert message.texts[1:] == [b"three"]
    assert [one.problem for one in attachments_of(message)] == ["", "unreadable", ""]


def test_mail_without_files_loads_nothing_for_them(tmp_path):
    (path := tmp_path / "a.eml").write_bytes(sample("ham", 1))
    command = [sys.executable, "-X", "importtime", "-m", "mailguard", "check", "--state-dir", tmp_path, path]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert {name for name in loaded if "attachments." in name} == {"mailguard.message.attachments.reading"}
