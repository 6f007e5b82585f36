"""Mailboxes in which a mail program has marked what is junk or deleted."""

import plistlib

import pytest

from mailguard.config.sources import FollowingSettings
from mailguard.learning.mailboxes import Message, total_bytes
from mailguard.learning.mailboxes.screening import HamScreen
from tests.learning.following.site import Site
from tests.learning.mailboxes.test_reading import MAIL, as_mbox, raws, read, write
from tests.support.command import mailguard
from tests.support.mail import sample


def from_gmail(labels, number=0):
    return f"X-GM-THRID: 1\nX-Gmail-Labels: {labels}\n".encode() + sample("ham", number, "\n")


@pytest.mark.parametrize(
    ("labels", "is_ham"),
    [
        ("Inbox,Opened", True),
        ("Archived,Spam reports", True),
        ('Inbox,"Eggs,Spam"', True),
        ("Posteingang,Geöffnet", True),
        ("Doručené,Otevřeno", True),
        ("Spam,Unread", False),
        ("Unread,Category Promotions,\n Spam", False),
        ("Trash,Opened", False),
        ("=?UTF-8?B?0KHQv9Cw0Lw=?=,Unread", False),
        ("Roskaposti,Lukematon", False),
    ],
)
def test_gmails_labels(labels, is_ham):
    skipped = {}
    screen = HamScreen(FollowingSettings(ham_folders=("Doručené",)), skipped.__setitem__)
    passed = list(screen.passed([Message("all.mbox#1", from_gmail(labels))]))
    assert (len(passed), len(skipped)) == (is_ham, not is_ham)


def test_takeouts_spam_is_not_ham_for_train_or_as_a_source(tmp_path):
    good, spam = from_gmail("Inbox"), from_gmail("Spam,Unread", 1)
    path = write(tmp_path / "All mail.mbox", as_mbox([good, spam]))
    done = mailguard("train", "--state-dir", tmp_path / "trained", "--ham", path)
    assert b"0 spam and 1 ham" in done.stdout
    assert b"#2: not learned as ham: Gmail has it in Spam" in done.stderr
    site = Site(tmp_path, {"path": str(path), "label": "ham"})
    assert (site.follow(good), site.lesson(spam)) == ("ham", None)


def test_mail_that_thunderbird_has_marked_as_deleted_on_the_server(tmp_path):
    statuses = [b"00200000", b"10a10000", b"00000000", b"10810000"]
    mail = [b"X-Mozilla-Status: 0001\nX-Mozilla-Status2: %b\n%b" % (status, MAIL[0]) for status in statuses]
    assert raws(write(tmp_path / "INBOX", as_mbox(mail))) == mail[2:]


def test_apple_mails_live_mailbox(tmp_path):
    def emlx(raw, flags=1):
        return b"%-10d\n%b%b" % (len(raw), raw, plistlib.dumps({"flags": flags}))

    inbox, uuid = tmp_path / "INBOX.mbox", "0A1B2C3D-0000-4000-8000-0123456789AB"
    data = inbox / uuid / "Data"
    write(inbox / "Info.plist", plistlib.dumps({}))
    write(data / "1/2/Messages/21000.emlx", emlx(MAIL[0]))
    write(data / "Messages/7.partial.emlx", emlx(MAIL[1]))
    write(data / "Messages/8.emlx", emlx(MAIL[2], flags=3))
    write(data / "Attachments/7/2/Messages/9.emlx", emlx(MAIL[2]))
    write(inbox / "Junk.mbox" / uuid / "Data/Messages/9.emlx", emlx(MAIL[2]))
    for path in (inbox, data.parent, data):
        assert raws(path) == MAIL[:2]
    assert sorted(read(inbox)[1].values()) == ["a subfolder; name it to have it read", "marked as deleted"]
    assert total_bytes(str(inbox)) == total_bytes(str(data / "Messages")) + len(emlx(MAIL[0]))
