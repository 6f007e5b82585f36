import gzip
import os

import pytest

from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes import bookmarks
from mailguard.learning.mailboxes.bookmarks import Bookmark, Bookmarks, NewMessages
from tests.support.mail import sample

MAIL = [sample("ham", number, "\n") for number in range(4)]


def as_mbox(*messages):
    return b"".join(b"From - Tue Dec 01 10:00:00 2026\n%b\n" % raw for raw in messages)


def bookmark_in(saved, key):
    return saved.load([key], Bookmark).get(key, Bookmark())


@pytest.fixture
def news(tmp_path):
    def read(path):
        saved = Bookmarks(tmp_path / "state")
        reading = NewMessages(str(path), bookmark_in(saved, str(path)), lambda *_: None)
        found = {message.raw: message.source for message in reading}
        saved.save(str(path), reading.bookmark)
        return found

    return read


def test_appended_mbox_is_read_from_its_old_end(tmp_path, news, monkeypatch):
    path = tmp_path / "Junk"
    path.write_bytes(b"")
    assert not news(path)
    path.write_bytes(as_mbox(*MAIL[:2]))
    assert list(news(path)) == MAIL[:2]
    digested, digest = [], bookmarks._digest
    monkeypatch.setattr(bookmarks, "_digest", lambda raw: digested.append(raw) or digest(raw))
    assert not news(path)
    path.write_bytes(as_mbox(*MAIL[:3]))
    assert news(path) == {MAIL[2]: f"{path}#3"}
    assert digested == [MAIL[2]]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_compacted_mbox_yields_only_new_and_returned_mail(tmp_path, news, pack):
    path = tmp_path / "Junk"
    path.write_bytes(pack(as_mbox(*MAIL[:2])))
    news(path)
    flagged = MAIL[1].replace(b"\n\n", b"\nStatus: RO\n\n", 1)
    path.write_bytes(pack(as_mbox(flagged, *MAIL[2:])))
    assert list(news(path)) == MAIL[2:]
    path.write_bytes(pack(as_mbox(flagged, *MAIL[2:], MAIL[0])))
    assert list(news(path)) == MAIL[:1]


def test_half_delivered_message_waits(tmp_path, news):
    path = tmp_path / "Junk"
    path.write_bytes(as_mbox(*MAIL[:2])[:-30])
    assert list(news(path)) == MAIL[:1]
    path.write_bytes(as_mbox(*MAIL[:2]))
    assert list(news(path)) == MAIL[1:2]


def test_maildir_renames_are_not_new_but_a_return_is(tmp_path, news):
    box = tmp_path / os.fsdecode(b"caf\xe9")
    for part in ("new", "cur"):
        (box / part).mkdir(parents=True)
    (file := box / os.fsdecode(b"new/1.h\xf4te")).write_bytes(MAIL[0])
    assert list(news(box)) == MAIL[:1]
    file = file.rename(box / "cur" / f"{file.name}:2,S")
    (box / "new/2.host").write_bytes(MAIL[1])
    assert list(news(box)) == MAIL[1:2]
    file.unlink()
    assert not news(box)
    file.write_bytes(MAIL[0])
    assert list(news(box)) == MAIL[:1]


def test_folder_follows_content(tmp_path, news):
    (folder := tmp_path / "saved").mkdir()
    (folder / os.fsdecode(b"\xff.eml")).write_bytes(MAIL[0])
    (folder / "b.eml").write_bytes(MAIL[1])
    assert len(news(folder)) == 2
    (folder / "b.eml").rename(folder / "c.eml")
    (folder / "b.eml").write_bytes(MAIL[2])
    assert list(news(folder)) == MAIL[2:3]


def test_unfinished_reading_keeps_the_old_bookmark(tmp_path):
    (tmp_path / "Junk").write_bytes(as_mbox(*MAIL))
    reading = NewMessages(str(tmp_path / "Junk"), Bookmark(), pytest.fail)
    next(iter(reading))
    assert reading.bookmark == Bookmark()


@pytest.mark.parametrize("intact", [0, 4096])
def test_damaged_bookmarks_cost_one_full_reading(tmp_path, news, intact):
    (path := tmp_path / "Junk").write_bytes(as_mbox(*MAIL))
    news(path)
    file = tmp_path / "state/bookmarks.sqlite"
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(file.read_bytes()[:intact].ljust(file.stat().st_size, b"x"))
    assert list(news(path)) == MAIL
    assert not news(path)


def test_missing_source_is_an_error(tmp_path, news):
    with pytest.raises(MailguardError, match="absent: No such file"):
        news(tmp_path / "absent")
