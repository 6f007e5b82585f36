"""Bounces are matched to what the site sent. The samples follow the forms of Exim, Gmail and Exchange."""

import time
from email.utils import formatdate

import pytest

from mailguard.learning.training.trainer import open_trainer
from mailguard.store.sent import SentMessage
from tests.support.files import PROGRAM, part
from tests.support.mail import GTUBE, VOCABULARY
from tests.support.site import Site

ANN, DAY = "ann@example.test", 86400
STATUS = "Content-Type: message/delivery-status\n\nAction: failed\nStatus: 5.1.1\n"
REFUSAL = "550 5.1.1 No such user. See https://help.far.example/550"
FORGERS_HOP = "Received: from example.test (unknown [203.0.113.9])\n\tby mx.far.example; today\n"


def original(name, author=ANN, fields=FORGERS_HOP, age=0, body=VOCABULARY["spam"]):
    date = f"Date: {formatdate(time.time() - age)}\n" if age is not None else ""
    message_id = f"Message-ID: <{name}@example.test>\n" if name else ""
    return f"{fields}From: {author}\nTo: bo@far.example\n{date}{message_id}Subject: Hi\n\n{body}\n"


def report(author, *parts, fields="", kind="delivery-status"):
    body = "".join(f"--b\n{text}\n" for text in parts)
    content_type = f"Content-Type: multipart/report; report-type={kind}; boundary=b"
    return f"From: {author}\nTo: {ANN}\nSubject: Undeliverable\n{fields}{content_type}\n\n{body}--b--\n"


def exim(quoted):
    return (
        f"From: Mailer-Daemon@far.example\nTo: {ANN}\nX-Failed-Recipients: bo@far.example\n"
        f"Subject: Mail delivery failed\n\nThis address failed:\n\n  bo@far.example\n    {REFUSAL}\n\n"
        f"------ This is a copy of the message, including all the headers. ------\n\n{quoted}"
    )


def gmail(quoted):
    text = '<a href="https://support.google.com/mail/?p=NoSuchUser">Learn more</a><img src="cid:icon.png">'
    icon = part(b"\x89PNG\r\n", headers="Content-Type: image/png; name=icon.png")
    page = f"Content-Type: text/html\n\n{text}"
    own = f"Content-Type: multipart/related; boundary=r\n\n--r\n{page}\n--r\n{icon}\n--r--"
    return report("mailer-daemon@googlemail.com", own, STATUS, f"Content-Type: message/rfc822\n\n{quoted}")


def exchange(quoted):
    header = quoted.partition("\n\n")[0]
    text = f'<a href="https://go.microsoft.com/fwlink/?LinkId=1">Help</a><p>{REFUSAL}</p><pre>{header}</pre>'
    quote = f"Content-Type: text/rfc822-headers\n\n{header}"
    return report("postmaster@far.example", f"Content-Type: text/html\n\n{text}", STATUS, quote)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site, now = Site(tmp_path_factory.mktemp("site")).trained(), time.time()
    with open_trainer(site.config) as trainer, pytest.MonkeyPatch.context() as patch:
        for age, sent in [
            (30 * DAY, SentMessage(b"old@example.test", ANN)),
            (4 * DAY, SentMessage(b"sent@example.test", ANN, ["cy@example.test"])),
            (600, SentMessage(b"first@example.test", "di@new.test")),
            (600, SentMessage(b"order@example.test", "cart@apps.test", login=None)),
        ]:
            patch.setattr(time, "time", lambda age=age: now - age)
            trainer.note_sent([sent])
    return site


def outcome(site, text, to=ANN):
    result = site.result(text.encode(), to, sender="")
    return next((found.outcome for found in result.checks if found.check == "bounce"), "")


@pytest.mark.parametrize("form", [exim, gmail, exchange])
@pytest.mark.parametrize("envelope", [{"sender": "", "recipients": [ANN]}, {"recipients": []}], ids=str)
def test_real_and_forged(site, form, envelope):
    def judged(quoted):
        decision = site.judge(form(quoted).encode(), *envelope["recipients"], sender=envelope.get("sender"))
        return decision.verdict, decision.rule

    assert judged(original("sent", body=f"{GTUBE} https://else.example")) == ("ham", "bounce")
    assert judged(original("forged", body=VOCABULARY["ham"])) == ("spam", "backscatter")


def test_a_real_bounce_may_quote_signs_of_deception(site):
    quoted = original("sent").partition("\n\n")[0] + "\n" + part(PROGRAM, "invoice.pdf.exe")
    result = site.result(gmail(quoted).encode(), ANN, sender="")
    assert "disguised-program" in [found.outcome for found in result.checks]
    assert (result.overall.verdict, result.overall.signs) == ("ham", ())


def test_a_tagged_address_and_an_applications_mail(site):
    assert outcome(site, exim(original("sent")), f"prvs=0123abcdef={ANN}") == "real"
    assert outcome(site, exim(original("order", "cart@apps.test")), "cart@apps.test") == "real"
    assert site.judge(b"In-Reply-To: <order@example.test>\n\nHello", "cart@apps.test").rule != "reply"


@pytest.mark.parametrize(
    "own",
    [
        "\nThree messages are held. Release them at https://collect.example/in",
        f'Content-Type: text/html\n\n{REFUSAL} <a href="h&#116;tps://collect.example">Release</a>',
        part(b"%PDF-1.4\n", "bill.pdf"),
        part(bytes(30_000), headers="Content-Type: image/png"),
    ],
    ids=["link", "button", "file", "picture"],
)
def test_a_known_id_carries_nothing_else_in(site, own):
    quote = f"Content-Type: message/rfc822\n\n{original('sent')}"
    assert outcome(site, report("postmaster@far.example", STATUS, quote, own)) == "embellished"


def test_a_known_id_serves_only_for_its_sender_and_for_a_while(site):
    assert outcome(site, exim(original("sent")), "cy@example.test") == ""
    assert outcome(site, exim(original("old"))) == ""
    assert site.judge(exim(original("sent")).encode(), ANN, sender="eve@far.example").rule != "bounce"


@pytest.mark.parametrize(
    "details",
    [
        {"name": ""},
        {"author": "friend@else.example"},
        {"fields": "Received: by web.example.test (Postfix, from userid 33)\n"},
        {"fields": "DKIM-Signature: v=1; d=service.example\n"},
        {"fields": "Received-SPF: Pass (mailfrom)\n"},
        {"fields": "X-PHP-Originating-Script: 33:order.php\n"},
        {"fields": "Auto-Submitted: auto-generated\n"},
        {"fields": "Resent-From: bo@example.test\n"},
    ],
    ids=str,
)
def test_mail_that_may_have_gone_another_way(site, details):
    assert outcome(site, gmail(original(**{"name": "unseen", **details}))) == ""


@pytest.mark.parametrize(
    ("address", "age", "expected"),
    [
        ("di@new.test", 0, "unsent"),
        ("nobody@new.test", 0, "unsent"),
        ("di@new.test", 3600, ""),
        ("di@new.test", None, ""),
        ("no-reply@new.test", 0, ""),
        ("cart@apps.test", 0, ""),
        ("ed@other.test", 0, ""),
    ],
)
def test_only_where_and_since_outgoing_mail_is_seen(site, address, age, expected):
    assert outcome(site, exim(original("unseen", address, age=age)), address) == expected


def test_automatic_answers_are_no_bounces(site):
    quoted = original("unseen")
    away = f"From: bo@far.example\nAuto-Submitted: auto-replied\nSubject: Away\n\nBack soon.\n\n{quoted}"
    read = "Content-Type: message/disposition-notification\n\nDisposition: manual-action; displayed"
    quote = f"Content-Type: text/rfc822-headers\n\n{quoted}"
    receipt = report("bo@far.example", read, quote, kind="disposition-notification")
    assert (outcome(site, away), outcome(site, receipt)) == ("", "")
