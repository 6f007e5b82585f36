"""A form's mail is known in many languages, and nothing that matters is taken for it."""

import pytest

from mailguard.message.parsed import ParsedMessage
from mailguard.message.sign_ups import form_mail
from tests.support.sign_ups import FROM_CUSTOMERS, HIDDEN, SIGN_UPS, letter


def kind_of(wording, author="post@site.example", **fields):
    return form_mail(ParsedMessage(letter(wording, author, **fields)))


def test_sign_ups_are_known():
    assert [wording for wording in SIGN_UPS if not kind_of(wording)] == []


def test_what_a_flood_hides_is_no_sign_up():
    assert [wording for wording in HIDDEN if kind_of(wording, "no-reply@shop.example")] == []


def test_what_customers_write_is_no_sign_up():
    assert [wording for wording in FROM_CUSTOMERS if kind_of(wording)] == []


@pytest.mark.parametrize(
    "fields",
    [
        {"In_Reply_To": "<1@example.test>"},
        {"Auto_Submitted": "auto-replied"},
        {"List_Post": "<mailto:talk@site.example>"},
        {"User_Agent": "Mozilla Thunderbird"},
        {"author": "bob@gmail.com"},
    ],
)
def test_answers_and_personal_mail_are_no_sign_ups(fields):
    assert not any(kind_of(wording, **fields) for wording in SIGN_UPS)
