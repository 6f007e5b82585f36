"""A forward or a filter's report gives the lessons of what is attached to it."""

import base64
import quopri

import pytest

from mailguard.message.mime.attached import attached_messages
from mailguard.message.user_reports import reported_messages
from tests.learning.following.site import Site
from tests.learning.following.test_maildirs import put
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import sample
from tests.support.spamd import ask, request

SPAM = [sample("spam", number) for number in range(2)]
FROM_ANN = "From: Ann <ann@example.test>\nTo: abuse@example.test\nSubject: Fwd: this\n"
FROM_OUTSIDE = "From: shop@example.net\nTo: reader@example.test\nSubject: Fwd: your order\n"
FORMS = {
    "rfc822": lambda raw: b"Content-Type: message/rfc822\r\n\r\n" + raw,
    "base64": lambda raw: (
        b"Content-Type: Message/RFC822\r\nContent-Transfer-Encoding: base64\r\n\r\n" + base64.encodebytes(raw)
    ),
    "eml": lambda raw: (
        b"Content-Type: application/octet-stream\r\nContent-Transfer-Encoding: base64\r\n"
        b"Content-Disposition: attachment; filename*=utf-8''M%C3%BCll.EML\r\n\r\n" + base64.encodebytes(raw)
    ),
    "quoted": lambda raw: (
        b"Content-Type: text/plain; name=a.eml\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
        + quopri.encodestring(raw)
    ),
    "original": lambda raw: b"Content-Type: message/rfc822; x-spam-type=original\r\n\r\n" + raw,
    "as text": lambda raw: b"Content-Type: text/plain; x-spam-type=original\r\n\r\n" + raw,
}


def cover(raws, note="", header=FROM_ANN, form="rfc822", kind="mixed", boundary=b"b", extra=()):
    parts = [b"Content-Type: text/plain\r\n\r\n" + note.encode(), *map(FORMS[form], raws), *extra]
    head = f"{header}Content-Type: multipart/{kind}; boundary={boundary.decode()}\n\n".replace("\n", "\r\n")
    return (
        head.encode()
        + b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts)
        + b"--%b--" % boundary
    )


def filters_report(raw, form="original"):
    header = "From: sender@example.org\nSubject: *****SPAM*****\nX-Spam-Flag: YES\n"
    return cover([raw], "Spam detection software has identified this.", header, form, boundary=b"b-sa")


@pytest.mark.parametrize("form", FORMS)
def test_attached_messages_come_out_as_they_went_in(form):
    assert attached_messages(cover(SPAM, form=form)) == SPAM
    assert attached_messages(SPAM[0]) == []


def test_an_attached_message_keeps_what_is_attached_to_it():
    assert attached_messages(cover([inner := cover(SPAM, boundary=b"bb")])) == [inner]


@pytest.mark.parametrize(
    ("raw", "labels"),
    [
        (cover(SPAM), ["spam", "ham"]),
        (cover(SPAM, "\n-- \nAnn, https://example.test"), ["spam", "ham"]),
        (cover(SPAM, "----- Forwarded message -----\r\n"), ["spam", "ham"]),
        (cover(SPAM, "More of these. Ann, www.example.test"), ["spam"]),
        (cover(SPAM, "Block it", FROM_ANN.replace("Fwd: this", "junk")), ["spam"]),
        (cover(SPAM, "Junk", "From: reader@example.test\nTo: abuse@host.example\n"), ["spam"]),
        (cover(map(filters_report, SPAM)), ["spam", "ham"]),
        (cover(SPAM, "", FROM_OUTSIDE), []),
        (cover(SPAM, "Your order is attached.", FROM_OUTSIDE), []),
        (cover(SPAM, "Pay at https://example.net", FROM_ANN.replace("Fwd: this", "Invoice")), []),
        (cover(SPAM, "word " * 300), []),
        (cover(SPAM, extra=[b"Content-Type: application/pdf\r\n\r\nAAAA"]), []),
        (cover(SPAM, kind="report"), []),
        (cover(SPAM, header="Return-Path: <>\n" + FROM_ANN), []),
        (cover(SPAM, header="Auto-Submitted: auto-replied\n" + FROM_ANN), []),
        (cover(SPAM, header=FROM_ANN.replace("ann@", "MAILER-DAEMON@")), []),
        (cover(SPAM, header="List-Id: <club.example.test>\n" + FROM_ANN, kind="digest"), []),
        (cover(SPAM[:1], "Buy pills.", FROM_OUTSIDE, "original"), []),
        (cover(SPAM, "", "From: reader@example.test\nTo: sender@example.org\n"), []),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_what_is_a_report(raw, labels):
    for label in ("spam", "ham", None):
        assert reported_messages(raw, label) == (SPAM if label in labels else [])


@pytest.mark.parametrize("form", ["original", "as text"])
@pytest.mark.parametrize("label", ["spam", "ham", None])
def test_a_filters_report_always_is_one(form, label):
    assert reported_messages(filters_report(SPAM[0], form), label) == SPAM[:1]


def run(site, *arguments, raw):
    return mailguard(*arguments, "-", "--config", site.config_file, stdin=raw).stdout.decode()


def test_train_and_forget_go_by_the_attached_messages(tmp_path):
    site, forward = Site(tmp_path), cover(SPAM, "Please block these.", form="eml")
    site.correct(forward, "spam")  # As version 0.1.0 learned it.
    assert "2 spam and 0 ham" in run(site, "train", "--spam", raw=forward)
    assert list(map(site.lesson, [*SPAM, forward])) == ["spam", "spam", None]
    assert "already knew 1" in run(site, "train", "--spam", raw=filters_report(SPAM[0]))
    assert "Forgot 2 of 2" in run(site, "forget", raw=forward)


def test_good_mail_with_a_note_leaves_the_lesson_of_what_it_passes_on(tmp_path):
    site, warning = Site(tmp_path), cover(SPAM, "Do not fall for these.")
    site.correct(SPAM[0], "spam")
    site.correct(SPAM[1], "ham")
    run(site, "train", "--ham", raw=warning)
    assert list(map(site.lesson, [*SPAM, warning])) == ["spam", "ham", "ham"]
    run(site, "forget", raw=warning)
    assert list(map(site.lesson, [*SPAM, warning])) == ["spam", "ham", None]


def test_tell(tmp_path):
    site, forward = Site(tmp_path), cover(SPAM, "Spam.")
    address = str(tmp_path / "spamd")
    with Daemon(
        tmp_path, config={"server": {"spamd": f"unix:{address}", "spamd_allow_tell": True}}
    ) as daemon:
        site.state_dir = daemon.state_dir
        site.configure()
        site.correct(SPAM[0], "spam")
        assert b"DidSet" in ask(address, request("TELL", forward, "Message-class: spam\r\nSet: local\r\n"))
        assert list(map(site.lesson, [*SPAM, forward])) == ["spam", "spam", None]
        assert b"DidRemove" in ask(address, request("TELL", forward, "Remove: local\r\n"))
        assert list(map(site.lesson, SPAM)) == [None, None]


def test_sources(tmp_path):
    put(tmp_path / "reports", cover(SPAM[:1], "Spam!"))
    put(tmp_path / "mail/.Junk", filters_report(SPAM[1]))
    put(tmp_path / "mail", forward := cover([other := sample("spam", 2)]))
    site = Site(tmp_path, {"path": "reports", "label": "spam"}, {"maildir": "mail", "teaches": "site"})
    site.follow()
    assert list(map(site.lesson, [*SPAM, other, forward])) == ["spam", "presumed spam", None, "presumed ham"]
