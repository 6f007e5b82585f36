"""The shipped translations are whole. `mailguard users template de` lists the strings that they need."""

import re

import pytest

from mailguard.config.languages import SHIPPED
from mailguard.languages.catalogues import forms, is_translated, read_catalogue
from mailguard.languages.extraction import template
from mailguard.languages.reader import Reader

PLURAL_FORMS = {"de": 2, "es": 2, "fr": 2, "it": 2, "ja": 1, "nl": 2, "pl": 3, "pt": 2}


@pytest.fixture(scope="module")
def english():
    return {message.id for message in template("en") if message.id}


def test_these_languages_are_shipped():
    assert {path.stem for path in SHIPPED.iterdir()} == set(PLURAL_FORMS)


@pytest.mark.parametrize("language", PLURAL_FORMS)
def test_no_string_is_missing_stale_or_mismatched(english, language):
    # Reading it refuses a placeholder or a plural form that does not match.
    catalogue = read_catalogue(SHIPPED / f"{language}.po")
    translated = {message.id for message in catalogue if is_translated(message)}
    assert not english - translated, "missing"
    assert not {message.id for message in catalogue if message.id} - english, "stale"
    assert catalogue.num_plurals == PLURAL_FORMS[language] and "Model-translated" in catalogue.header_comment
    counted = (message for message in catalogue if message.pluralizable and "%(num)s" in message.id[1])
    assert all("%(num)s" in form for message in counted for form in message.string)


def test_users_meet_no_jargon_and_only_named_placeholders(english):
    wrong = re.compile(r"\b(ham|lesson|presumed|site|layer)s?\b|%(?!\(\w+\)s)", re.IGNORECASE)
    assert not [text for string in english for text in forms(string) if wrong.search(text.replace("%%", ""))]


def test_a_count_takes_its_languages_form():
    strings = (
        "%(num)s message is on its way to your inbox.",
        "%(num)s messages are on their way to your inbox.",
    )
    told = [Reader("pl").ngettext(*strings, count).split(" w ")[0] for count in (1, 22, 12)]
    assert told == ["1 wiadomość jest", "22 wiadomości są", "12 wiadomości jest"]
