import pytest

from mailguard.core.codes import CONTENT
from mailguard.learning.training.intake import Material
from mailguard.message.evidence import evidence_of
from mailguard.message.parsed import ParsedMessage
from tests.support.site import Site

PLAIN = {
    "From": "Pat <pat@firm.example>",
    "To": "ann@ours.example",
    "Subject": "The order",
    "Message-ID": "<1@firm.example>",
    "body": "See https://shop.firm.example/orders",
}
THREAD = {"In-Reply-To": "<0@ours.example>", "References": "<0@ours.example>"}
LIST = {"List-Post": "<mailto:talk@lists.example>"}
OURS = "https://firm.example/ "
CASES = {
    "no-recipient": ({"To": "undisclosed-recipients:;"}, {"To": "", "Cc": "ann@ours.example"}),
    "to-self": ({"To": "Pat@firm.example"}, {"To": "pat@firm.example, ann@ours.example"}),
    "free-mail": ({"From": "pat@yahoo.co.uk", "body": ""}, {"From": "pat@gmail.firm.example"}),
    "reply-to-free-mail": (
        {"Reply-To": "pat@gmail.com"},
        {"From": "Pat via Talk <talk@lists.example>", "Reply-To": "pat@gmail.com", "body": "", **LIST},
    ),
    "reply-to-elsewhere": ({"Reply-To": "pat@other.example"}, {"Reply-To": "talk@lists.example", **LIST}),
    "title-in-name": ({"From": '"Mrs. Pat" <pat@firm.example>'}, {"From": "Missy Gent <pat@firm.example>"}),
    "recipients-domain": (
        {"Subject": "=?utf-8?q?ours=2Eexample?= mailbox"},
        {"From": "ours.example <it@mx.ours.example>", "body": ""},
    ),
    "false-reply": ({"Subject": "RE: the order"}, {"Subject": "Re: the order", **THREAD}),
    "capitals": ({"Subject": "THE ORDER IS LATE"}, {"Subject": "[PATCH RFC V2] ok"}),
    "old-mailer": (
        {"X-Mailer": "Microsoft Outlook Express 6.00"},
        {"X-Mailer": "Microsoft Outlook Express 6.00", "Date": "Mon, 2 Sep 2002 10:00:00 +0000"},
    ),
    "odd-message-id": ({"Message-ID": "<1@mx.ours.example>"}, {"Message-ID": "<1@localhost>"}),
    "mass-mailer": (
        {"Message-ID": "<20260314120000.5F7C1B2A3D4E6F70@firm.example>"},
        {"Message-ID": "<20260314120000.5F7C1B2A3D@firm.example>"},
    ),
    "wallet": (
        {"body": "Send bitcoin to 1Kq7zzTestAddressNotRea1xxxxxxx9."},
        {"body": "The bitcoin fix is commit 1f3870be274f6c49b3e31a0c6728957f."},
    ),
    "high-priority": ({"X-Priority": "1 (Highest)"}, {"X-Priority": "3"}),
    "cheap-domain": ({"From": "pat@firm.xyz", "body": ""}, {"From": "pat@xyz.firm.example"}),
    "free-mail-in-text": (
        {"body": "Write to agent7@outlook.com."},
        {"body": "> kim@gmail.com wrote", **THREAD},
    ),
    "address-in-link": (
        {"body": OURS + "https://other.example/#ann%40ours.example"},
        {"body": OURS + "https://other.example/unsubscribe?ann@ours.example"},
    ),
    "free-hosting": ({"body": OURS + "https://a.web.app/"}, {"body": OURS + "https://cobweb.app/"}),
    "links-elsewhere": ({"body": "https://other.example/"}, {"body": "https://lists.example/talk", **LIST}),
}


def mail(changes):
    fields = PLAIN | changes
    body = fields.pop("body")
    return (
        "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value) + "\r\n" + body
    ).encode()


def signals(changes):
    return evidence_of(ParsedMessage(mail(changes))).signals


@pytest.mark.parametrize("name", CONTENT["signal"])
def test_each_is_found_and_its_honest_neighbour_is_not(name):
    telling, honest = CASES[name]
    assert (signals(telling), signals(honest)) == ([name], [])


@pytest.mark.parametrize("excuse", [THREAD, {"List-Post": "<mailto:talk@a.web.app>"}])
def test_headers_that_anybody_can_write_do_not_hide_the_body(excuse):
    body = "Write to agent7@outlook.com.\r\n\r\nhttps://a.web.app/#ann@ours.example"
    assert {"free-mail-in-text", "address-in-link", "free-hosting"} <= set(signals(excuse | {"body": body}))


@pytest.mark.parametrize("domain", ["post.ch", "usa.gov", "mail.example", "web.dev"])
def test_a_name_that_free_mail_has_under_another_ending_is_not_free_mail(domain):
    assert signals({"From": f"pat@{domain}", "body": ""}) == []


def test_a_missing_message_id_counts_the_same_before_and_after_the_server_adds_one():
    assert signals({"Message-ID": ""}) == signals({"Message-ID": "<7@mx.ours.example>"}) == ["odd-message-id"]


def test_an_author_without_a_domain_and_no_message_id_is_no_fault():
    assert signals({"From": "pat@", "Message-ID": "", "body": ""}) == ["odd-message-id"]


def test_a_rule_can_match_one(tmp_path):
    site = Site(
        tmp_path, rules=[{"name": "diverted", "check": {"signal": "reply-to-free-mail"}, "action": "spam"}]
    )
    rules = [site.judge(mail(changes)).rule for changes in CASES["reply-to-free-mail"]]
    assert rules == ["rule:diverted", "untrained"]


def test_teaching_works_them_out_only_if_asked(tmp_path):
    raw, config = mail({"To": ""}), Site(tmp_path).config
    plain, asked = Material.of(raw, config), Material.of(raw, config, with_signals=True)
    assert (plain.signals, asked.signals) == ([], ["no-recipient"])
    assert plain.passages == asked.passages


@pytest.mark.parametrize(("suffix", "found"), [("xn--55qx5d.cn", ["links-elsewhere"]), ("firm.cn", [])])
def test_neighbours_under_a_public_suffix_in_punycode_are_two_sites(suffix, found):
    assert signals({"From": f"pat@a.{suffix}", "body": f"https://b.{suffix}/"}) == found


@pytest.mark.parametrize(
    "form",
    [
        {"From": "Shop <web@ours.example>"},
        {"From": "Forms <no-reply@forms.example>", "Subject": "New submission from ours.example"},
    ],
)
def test_an_enquiry_through_a_contact_form_is_not_marked(tmp_path, form):
    body = (
        "From: Jo <jo81@gmail.com>\r\n\r\nHello, I would like a quote for six windows. Please contact me by "
        "email or phone.\r\n\r\nThis was sent from a contact form on https://ours.example"
    )
    enquiry = form | {"Reply-To": "jo81@gmail.com", "body": body}
    assert not [name for name in signals(enquiry) if "free-mail" in name]
    assert Site(tmp_path).judge(mail(enquiry)).verdict == "untrained"
