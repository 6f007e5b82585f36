import base64
from email.message import EmailMessage
from email.policy import SMTP

import pytest
from flask import Flask, render_template_string

from mailguard.console.web.filters import add_filters
from mailguard.console.web.frame import frame
from mailguard.console.web.sanitiser import sanitise
from mailguard.languages.reader import Reader
from mailguard.languages.templates import add_languages
from mailguard.message.features.passages import passages_of
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history.reasons import Reasons
from mailguard.services.letter import MOST_TEXT_BYTES, Letter, html_parts_of
from tests.support.mail import message

JAPANESE = "来週の会議は、木曜日に変更になりました。\u3000よろしく"
HTML = "Content-Type: text/html\n"


@pytest.fixture
def app():
    app = Flask("mailguard.console.web")
    add_filters(app)
    add_languages(app.jinja_env, Reader)
    with app.test_request_context("/?section=0"):
        yield app


def shown(raw, for_recipient=False):
    template = '{% import "letter.html" as letters %}{{ letters.show(letter, "/frame", "/original") }}'
    return render_template_string(template, letter=Letter.of(raw, for_recipient=for_recipient))


def read(raw):
    stretches = Reasons(passages_of(ParsedMessage(raw)), b"").stretches()
    return "".join("[cut]" if piece.is_cut else piece.word for one in stretches for piece in one.pieces)


def test_text_is_shown_as_it_was_written_with_its_attachments(app):
    mail = EmailMessage(SMTP)
    mail["Subject"] = "会議"
    mail.set_content(JAPANESE + "\n<b>", charset="iso-2022-jp")
    mail.add_attachment(b"x" * 2500, "application", "pdf", filename="議事録\u202efdp.exe")
    page = shown(mail.as_bytes())
    assert JAPANESE in page and "&lt;b&gt;" in page and "Cut here" not in page
    assert "議事録\\u202efdp.exe" in page and "application/pdf, 2.5 kB" in page


def test_a_long_letter_is_whole_or_says_where_it_is_cut(app):
    letter = " ".join(f"word{n}" for n in range(9000))
    assert letter in shown(message(letter))
    assert "Cut here: 5.0 kB more" in shown(message("x" * (MOST_TEXT_BYTES + 5000)))


def test_the_scored_text_has_no_overlaps_and_marks_its_cuts():
    text = read(message(JAPANESE + " ここここ"))
    assert (
        all(run in text for run in ("来週の会議は", "木曜日に変更になりました", " ここここ"))
        and "[cut]" not in text
    )
    for stretch in read(message(" ".join(f"word{n}" for n in range(9000)))).split("[cut]"):
        numbers = [int(word[4:]) for word in stretch.split() if word[4:].isdecimal()]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))


@pytest.mark.parametrize("newline", ["\r\n", "\n"])
def test_a_recipient_learns_of_no_other(app, newline):
    headers = (
        "Bcc: one@hidden.test,\n two@hidden.test\nReceived: by mx\n for <three@hidden.test>\n"
        "X-Rcpt: four@hidden.test\nCc: open@example.test\n"
    )
    raw = message("The body", headers=headers, newline=newline)
    theirs = shown(raw, for_recipient=True)
    assert "two@hidden.test" in shown(raw) and "hidden" not in theirs
    assert "open@example.test" in theirs and "The body" in theirs


@pytest.mark.parametrize(
    "html",
    [
        "<img src='http://far.test/a'><img src=//far.test/a><img src=/far.test srcset='http://far.test/b'>",
        "<a href='http://far.test/' ping='http://far.test/'>x</a><form action=http://far.test><input>",
        "<meta http-equiv=refresh content='0;url=http://far.test'><base href=http://far.test>",
        "<p style='background:u\\72l(http://far.test);cursor:image-set(\"http://far.test\" 1x)'>",
        "<style>@import 'http://far.test';@font-face{src:url(//far.test)}</style>",
        "<style>@media all{p{x:url('//far.test')}}</style>",
        "<body background=http://far.test onload=far.test()><script>far.test()</script>",
        "<iframe src=//far.test>",
        "<svg><image href=http://far.test /></svg><img src='data:image/svg+xml,far.test'>",
    ],
)
def test_nothing_that_loads_or_acts_is_left(html):
    assert "far.test" not in sanitise(html, {})


def test_a_style_sheet_cannot_end_its_element():
    assert "<script" not in sanitise(r"<style>p{content:'\3c/style>\3cscript>'}</style>", {})


@pytest.mark.slow
def test_html_keeps_its_looks_and_its_own_pictures(app):
    mail = EmailMessage(SMTP)
    mail.set_content("The plain alternative")
    html = "<style>.x{color:red}</style><body bgcolor=black><img src='cid:a@b'><a href='http://far.test/?a&amp;b'>"
    mail.add_alternative(html, subtype="html")
    mail.get_payload()[1].add_related(b"picture", "image", "png", cid="<a@b>")
    page, inner = shown(mail.as_bytes()), frame(*html_parts_of(mail.as_bytes()))
    assert "/frame?section=0" in page and "alternative" not in page
    assert "<li><b>far.test</b> http://far.test/?a&amp;b" in page
    assert inner.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    for kept in (".x{color:red}", 'bgcolor="black"', base64.b64encode(b"picture").decode()):
        assert kept in inner.data.decode()


@pytest.mark.slow
def test_tangled_html_is_shown_as_text(app):
    tangle = "<p>" + "".join(f"<b id={n}>" for n in range(4000)) + "<p>word" * 4000
    page = frame(*html_parts_of(message(tangle, headers=HTML))).data.decode()
    assert "too tangled" in page and page.count("word") >= 4000
