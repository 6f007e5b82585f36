"""Other people's test messages."""

import json
import re

import pytest

from mailguard.message.features.passages import BODY, passages_of
from mailguard.message.features.tokens import Scan
from mailguard.message.features.unicode import plain_text
from mailguard.message.html.page import read_html
from mailguard.message.parsed import ParsedMessage
from tests.support.shared import shared_path


def tokens(passages):
    return set(Scan([passages]).spellings().values())


def test_every_sample_yields_its_word():
    samples = sorted(shared_path("samples").glob("*.eml"))
    assert len(samples) >= 14
    for path in samples:
        found = {token.rpartition(":")[2] for token in tokens(passages_of(ParsedMessage(path.read_bytes())))}
        assert "zebrafish" in found, path.name


def is_undecoded(part, is_attached):
    """The suite gives broken images and sounds, and uuencoded files, as their source."""
    text = part["body"].get("Text", "")
    return is_attached and (text.startswith("... base64") or text.lstrip().startswith("begin 6"))


def shown_texts(message):
    for number, part in enumerate(message["parts"]):
        body = part["body"]
        if "Message" in body:
            yield from shown_texts(body["Message"])
        elif is_undecoded(part, number in message["attachments"]):
            continue
        elif "Text" in body:
            # Where the suite gives up on a character, we read it as Windows-1252.
            # It also leaves in the tags of text/enriched.
            yield re.sub(r"\w*\ufffd\w*|</?(bigger|bold|italic|smaller)>", " ", body["Text"]).encode()
        elif "Html" in body:
            yield read_html(body["Html"].encode()).visible


@pytest.mark.slow
def test_the_mime_suite_is_read_as_its_json_shows(corpus):
    messages = sorted(corpus("mime-suite").glob("*/*.eml"))
    assert len(messages) == 84
    missed = {}
    for path in messages:
        texts = shown_texts(json.loads(path.with_suffix(".json").read_bytes()))
        expected = tokens([(BODY, b""), *((BODY, plain_text(text)) for text in texts)])
        words = {token for token in expected if token.isalnum()}
        raw = path.read_bytes()
        for copy in (raw, raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")):
            message = ParsedMessage(copy)
            unshown = [(BODY, plain_text(text)) for text in message.unshown]
            if lost := words - tokens(passages_of(message) + unshown):
                missed[f"{path.parent.name}/{path.name}"] = sorted(lost)[:10]
    assert not missed
