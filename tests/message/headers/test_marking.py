import re

import pytest

from mailguard.core.verdict import Decision
from tests.support.marking import mark

SPAM, HAM = Decision("spam", 0.99871, points=9.4), Decision("ham", 0.01, points=-1.8, category="news")
HEAD = b"Date: today\r\nMessage-ID: <1@example.org>\r\n"
AS_SPAM = (
    b"X-Mailguard: spam; score=0.9987; id=7\r\n"
    b"X-Spam-Status: Yes, score=9.4 required=5.0 tests=MAILGUARD_SPAM\r\nX-Spam-Flag: YES\r\n"
)


def marked(raw, judgement=SPAM, tag=""):
    """Without the outline, which has tests of its own."""
    return re.sub(rb"; outline=[\w.-]+", b"", b"".join(mark(raw, judgement, "7", tag)), count=1)


def test_headers_go_on_top_and_end_as_the_message_does():
    assert marked(HEAD + b"\r\nHi") == AS_SPAM + HEAD + b"\r\nHi"
    assert marked(HEAD.replace(b"\r", b"")) == (AS_SPAM + HEAD).replace(b"\r", b"")
    assert marked(HEAD, HAM) == (
        b"X-Mailguard: ham; score=0.0100; id=7\r\n"
        b"X-Spam-Status: No, score=-1.8 required=5.0 tests=MAILGUARD_HAM\r\n"
        b"X-Mailguard-Category: news\r\n" + HEAD
    )


@pytest.mark.parametrize(
    "forged",
    [b"x-spam-flag: NO\r\n", b"X-MAILGUARD \t: ham\r\n", b"X-Spam-Status: No,\r\n\tscore=-9\r\n more\r\n"],
)
def test_forged_headers_go_but_only_from_the_header(forged):
    kept = b"X-Spam-Flagged: yes\r\n"
    assert marked(forged + HEAD + forged * 2 + kept + forged + b"\r\n" + forged) == (
        AS_SPAM + HEAD + kept + b"\r\n" + forged
    )


def test_only_spam_gets_the_subject_tag_and_only_once():
    raw = HEAD + b"SUBJECT: Hi\r\n\r\nSubject: body"
    once = marked(raw, tag="[SPAM]")
    assert once == AS_SPAM + raw.replace(b"Hi", b"[SPAM] Hi")
    assert marked(once, tag="[SPAM]") == once
    assert marked(raw, HAM, "[SPAM]").endswith(raw)
    assert marked(HEAD, tag="[SPAM]") == AS_SPAM + b"Subject: [SPAM]\r\n" + HEAD


@pytest.mark.parametrize("folds", [0, 1, 16_380, 32_763, 100_000])
@pytest.mark.parametrize("shift", range(4))
def test_forged_headers_go_from_a_header_of_any_length(folds, shift):
    value = b"x" * shift + b"\r\n y" * folds + b"\r\n"
    forged, kept, count = b"X-Spam-Flag:" + value, b"Kept:" + value, 2 if folds else 9000
    assert marked(HEAD + (forged + kept) * count + forged + b"\r\nHi") == (
        AS_SPAM + HEAD + kept * count + b"\r\nHi"
    )
