import pytest

from mailguard.core.signs import show_deception
from mailguard.message.checks.fraud import check
from mailguard.message.parsed import ParsedMessage
from tests.support.deception import (
    BANK_CHANGES,
    BOSS,
    CALLBACK_BILLS,
    GIFT_CARD_REQUESTS,
    HONEST_BILLS,
    HONEST_REQUESTS,
    answered_at,
    letter,
)


def signs(raw):
    return [result.outcome for result in check(ParsedMessage(raw))]


def test_a_firms_bill_from_free_mail_with_a_number_to_call():
    assert [place for place, raw in enumerate(CALLBACK_BILLS) if signs(raw) != ["callback-bill"]] == []
    assert "+1 (808) 555-0142" in check(ParsedMessage(CALLBACK_BILLS[0]))[0].sentence


def test_honest_bills_and_complaints_have_no_sign():
    assert [place for place, raw in enumerate(HONEST_BILLS) if signs(raw)] == []


@pytest.mark.parametrize(
    ("texts", "weak", "strong"),
    [
        (GIFT_CARD_REQUESTS, "gift-cards", "diverted-gift-cards"),
        (BANK_CHANGES, "new-bank-details", "diverted-payment"),
    ],
    ids=["gift cards", "bank details"],
)
def test_a_request_is_strong_only_with_replies_diverted(texts, weak, strong):
    assert [text for text in texts if signs(letter(BOSS, "Hello", text)) != [weak]] == []
    for address in ("kim.roe@gmail.com", "kim@orchard-office.example", "kim@orchard.co"):
        assert [text for text in texts if signs(answered_at(address, BOSS, "Hello", text)) != [strong]] == []
    assert show_deception([strong]) and not show_deception([weak])


def test_the_text_can_divert_replies_too():
    text = f"{BANK_CHANGES[1]} Reply to my private address, kim.roe@gmail.com."
    assert signs(letter(BOSS, "Pay", text)) == ["diverted-payment"]


def test_free_mail_that_presses_for_the_codes_needs_no_reply_address():
    assert signs(letter("kim@gmail.com", "Task", f"I am in a meeting. {GIFT_CARD_REQUESTS[3]}")) == [
        "diverted-gift-cards"
    ]


def test_forms_lists_and_services_do_not_divert_replies():
    assert [place for place, raw in enumerate(HONEST_REQUESTS) if show_deception(signs(raw))] == []
