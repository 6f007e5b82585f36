"""A message that is little but a picture is judged and taught by the text in it."""

import asyncio
import base64
import io
import textwrap
import threading

import pytest
from PIL import Image, ImageDraw

from mailguard.cli.doctor.scanning import check_pictures
from mailguard.filter import gateway
from mailguard.message.attachments import sandbox
from mailguard.message.attachments.reading import read_files
from mailguard.message.parsed import ParsedMessage
from tests.support.envelopes import envelope_of
from tests.support.files import with_file
from tests.support.mail import VOCABULARY, message
from tests.support.shared import program
from tests.support.site import Site

PITCH = "Your subscription was renewed today. Call our billing team to cancel the payment and claim a refund."


def picture(text=PITCH, size=(640, 200), format="PNG", mode="RGB", paper="white", ink="black", font_size=20):
    image = Image.new(mode, size, paper)
    ImageDraw.Draw(image).text((10, 10), textwrap.fill(text, 45), ink, font_size=font_size)
    image.save(output := io.BytesIO(), format)
    return output.getvalue()


def text_of(raw):
    read_files(parsed := ParsedMessage(raw))
    return b" ".join(b" ".join(parsed.texts).split())


@pytest.fixture(autouse=True)
def tesseract():
    program("tesseract")


@pytest.fixture
def readers(monkeypatch):
    """Those that the sandbox was asked for."""
    asked, examine = [], sandbox.examine
    monkeypatch.setattr(sandbox, "examine", lambda *job: asked.append(job[1]) or examine(*job))
    return asked


@pytest.mark.parametrize(
    "look",
    [
        {},
        {"format": "JPEG", "size": (2400, 3000), "font_size": 70},
        {"format": "GIF", "paper": "navy", "ink": "white", "font_size": 14},
        {"mode": "RGBA", "paper": (0, 0, 0, 0)},
    ],
    ids=str,
)
def test_the_text_is_read(look):
    assert b"billing team" in text_of(with_file("a", picture(**look)))


def test_a_picture_within_the_page_is_read():
    page = f'<img src="data:image/png;base64,{base64.b64encode(picture()).decode()}">'
    assert b"billing team" in text_of(message(page, headers="Content-Type: text/html\n"))


@pytest.mark.parametrize(
    "raw",
    [
        with_file("a.png", picture(), text="Here is the screenshot that you asked for. " * 10),
        with_file("logo.png", picture("Harbourline", (240, 80))),
        with_file("pixel.gif", picture("", (1, 1), "GIF")),
    ],
    ids=["real text", "logo", "pixel"],
)
def test_other_mail_costs_nothing(raw, readers):
    text_of(raw)
    assert "lettering" not in readers


def test_tesseract_is_not_started_for_a_large_logo(tmp_path, monkeypatch):
    (broken := tmp_path / "tesseract").write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "_idle", [])
    site = Site(tmp_path)

    def outcomes(content):
        return [
            found.outcome for found in site.result(with_file("a", content)).checks if found.check != "signal"
        ]

    assert outcomes(picture("Harbourline Shipping", font_size=60)) == []
    assert outcomes(picture()) == ["picture-unread"]
    assert "could not read" in str(list(check_pictures(site.config)))
    broken.unlink()
    assert outcomes(picture()) == []
    assert "not read without Tesseract" in str(list(check_pictures(site.config)))
    sandbox._end_all()


def test_judging_teaching_and_rules_see_the_text(tmp_path):
    site = Site(tmp_path).trained()
    spam, ham = (with_file("a.png", picture(VOCABULARY[label]), text="") for label in ("spam", "ham"))
    assert (site.judge(spam).verdict, site.judge(ham).verdict) == ("spam", "ham")
    before = site.judge(message(PITCH)).score
    site.teach(("spam", with_file("a.png", picture(), text="")))
    assert site.judge(message(PITCH)).score > before
    site.configure(rules=[{"name": "pictures", "check": {"attachments": "picture"}, "action": "spam"}])
    assert site.judge(ham).rule == "rule:pictures"
    assert "Tesseract reads" in str(list(check_pictures(site.config)))


def test_a_flood_of_pictures_holds_up_nothing_else(tmp_path, monkeypatch):
    may_go_on, examine = threading.Event(), sandbox.examine

    def stuck(files, reader, seconds):
        assert reader != "lettering" or may_go_on.wait(60)
        return examine(files, reader, seconds)

    monkeypatch.setattr(sandbox, "examine", stuck)
    monkeypatch.setattr(gateway, "WAITING_PICTURES", 1)

    async def flood():
        door = gateway.Gateway(gateway.Setup(Site(tmp_path).config))

        async def outcomes(raw):
            result = await door.judge(gateway.Mail(envelope_of("smtp"), raw))
            return [found.outcome for found in result.checks if found.check == "attachments"]

        jobs = asyncio.as_completed([outcomes(with_file("a.png", picture())) for _ in range(3)])
        assert [await next(jobs), await next(jobs)] == [["picture-unread"]] * 2
        assert await outcomes(with_file("a.rtf", rb"{\rtf1 Hello}")) == ["read"]
        may_go_on.set()
        assert await next(jobs) == ["picture"]
        door.close()

    asyncio.run(flood())
