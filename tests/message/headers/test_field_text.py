"""A subject and a sender's name read the same wherever they are matched or shown."""

from base64 import b64encode

import pytest

from mailguard.core.envelope import Envelope
from mailguard.delivery.transaction import Address
from mailguard.filter.checks.check import Mail
from mailguard.filter.holding import envelope_to_hold
from mailguard.message.headers.field_text import header_of
from mailguard.message.headers.senders import from_mailboxes
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history.entry import Excerpt
from mailguard.records.history.kept import Kept
from mailguard.services.letter import Letter
from tests.support.site import Site

RUSSIAN, JAPANESE = "Привет из Твери", "表示の予定"
WRITTEN = {
    "raw Windows-1251": (RUSSIAN, RUSSIAN.encode("cp1251"), "windows-1251"),
    "raw KOI8-R": (RUSSIAN, RUSSIAN.encode("koi8-r"), "koi8-r"),
    "raw UTF-8 above another charset": (RUSSIAN, RUSSIAN.encode(), "koi8-r"),
    "Shift JIS, with a backslash's byte": (JAPANESE, JAPANESE.encode("cp932"), "shift_jis"),
    "encoded, after padding": (
        RUSSIAN,
        b" " * 1990 + b"=?utf-8?b?%b?=" % b64encode(RUSSIAN.encode()),
        "ascii",
    ),
}


@pytest.mark.parametrize("form", WRITTEN)
def test_everywhere(form, tmp_path):
    text, written, charset = WRITTEN[form]
    raw = (
        b"From: %b <it@bank.example>\r\nSubject: %b\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
        b"--b\r\nContent-Type: text/plain; charset=%b\r\n\r\nHello\r\n--b--\r\n"
    ) % (written, written, charset.encode())
    site = Site(tmp_path, rules=[{"name": "it", "subject": f"^{text}$", "action": "reject"}])
    message, result = ParsedMessage(raw), site.result(raw)
    assert result.overall.rule == "rule:it"
    assert from_mailboxes(message.fields, message.content.charset) == [(text, "it@bank.example")]

    letter = Letter.of(raw, for_recipient=True)
    shown = [(dict(letter.fields)["From"], letter.subject)]
    sender = Address("it@bank.example")
    for kept in (
        Excerpt.of(message, Kept(), b""),
        Excerpt.of_unscored(header_of(raw)),
        envelope_to_hold(site.config, Mail(Envelope(), raw), sender, [(sender, result.overall)], {}, b""),
    ):
        shown.append((kept.author, kept.subject))
    assert shown == [(f"{text} <it@bank.example>", text)] * 4
