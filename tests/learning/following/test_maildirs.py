import gzip
import os
import shutil
import time

import pytest

from mailguard.learning.mailboxes import maildirs
from tests.learning.following.site import Site, tagged
from tests.support.command import mailguard
from tests.support.mail import write_samples
from tests.support.shared import need_root

RAW = tagged("ham")


def put(folder, raw=RAW, name="one:2,S"):
    for part in ("cur", "new", "tmp"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (file := folder / "cur" / name).write_bytes(raw)
    return file


@pytest.mark.parametrize(
    ("folder", "source"),
    [
        ("example.test/Ann/Maildir/.Junk", {"maildir": "mail/{domain}/{user}/Maildir"}),
        ("example.test/ann@example.test/.INBOX.Spam", {"maildir": "mail/{domain}/{user}"}),
        ("a/ann/Junk", {"maildir": "mail/*/{user}", "user": "{user}@example.test"}),
        ("ann@example.test/.Junk", {"maildir": "mail/{user}@{domain}"}),
    ],
)
def test_patterns_give_the_owner(tmp_path, folder, source):
    put(tmp_path / "mail" / folder, gzip.compress(RAW))
    (tmp_path / "mail/notes.txt").touch()
    site = Site(tmp_path, source, user="ann@example.test")
    assert (site.follow(RAW), site.lesson(RAW, user="")) == ("spam", None)


def test_one_persons_inbox_does_not_undo_anothers_move_for_the_site(tmp_path):
    put(tmp_path / "mail/ann/.Junk")
    put(tmp_path / "mail/bob")
    assert Site(tmp_path, {"maildir": "mail/*", "teaches": "site"}).follow(RAW) == "spam"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"maildir": "mail/{user}/Maildir"}, "ann is not an address"),
        ({"maildir": "mail/*", "teaches": "site"}, "not a Maildir, but it holds Maildir"),
    ],
)
def test_a_pattern_that_cannot_work_says_why(tmp_path, source, complaint):
    put(tmp_path / "mail/ann/Maildir/.Junk")
    (failure,) = Site(tmp_path, source).poll().failures
    assert complaint in failure


@pytest.mark.parametrize("kind", ["maildir", "path"])
@pytest.mark.parametrize(
    "link", ["Maildir", "Maildir/.Junk", "Maildir/.Junk/cur", "Maildir/.Junk/cur/one:2,S"]
)
def test_a_users_links_are_not_followed(tmp_path, link, kind):
    need_root("to give files to another user")
    put(tmp_path / "private/Maildir/.Junk")
    (path := tmp_path / "ann" / link).parent.mkdir(parents=True)
    path.symlink_to(tmp_path / "private" / link)
    os.chown(path.parent, 12345, -1)
    sources = {
        "maildir": {"maildir": "ann/Maildir", "teaches": "site"},
        "path": {"path": "ann/Maildir/.Junk", "label": "spam"},
    }
    site = Site(tmp_path, sources[kind])
    site.poll()
    assert site.lesson(RAW) is None


def test_hard_links_to_others_files_and_pipes_are_passed_over(tmp_path):
    need_root("to give files to another user")
    own = put(tmp_path / "ann/.Junk", tagged("ham", 1))
    os.link(put(tmp_path / "private"), own.with_name("two"))
    os.mkfifo(own.with_name("three"))
    os.chown(own.parent, 12345, -1)
    site = Site(tmp_path, {"maildir": "ann", "teaches": "site"})
    assert (site.follow(RAW), site.lesson(tagged("ham", 1))) == (None, "spam")
    assert site.skips == ["a hard link to another user's file"]


def test_the_administrators_own_link_is_followed(tmp_path):
    put(tmp_path / "disk/ann/.Junk")
    (tmp_path / "mail").symlink_to("disk")
    assert Site(tmp_path, {"maildir": "mail/*", "teaches": "site"}).follow(RAW) == "spam"


def test_an_unreadable_maildir_is_named_and_the_others_are_learned(tmp_path):
    put(tmp_path / "mail/ann/.Junk", tagged("ham", 1)).parent.chmod(0)
    put(tmp_path / "mail/bob/.Junk")
    site = Site(tmp_path, {"maildir": "mail/*", "teaches": "site"})

    def without_roots_powers():
        if os.geteuid() == 0:
            import ctypes

            drop_from_bounding_set, dac_override, dac_read_search = 24, 1, 2
            for capability in (dac_override, dac_read_search):
                ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0)

    done = mailguard("retrain", "--config", site.config_file, succeed=False, preexec_fn=without_roots_powers)
    (tmp_path / "mail/ann/.Junk/cur").chmod(0o700)
    assert b"mail/ann: .Junk/cur: Permission denied" in done.stderr
    assert site.lesson(RAW) == "spam"
    assert site.follow(tagged("ham", 1)) == "spam"


def test_a_quiet_maildir_is_not_listed_until_it_changes_or_mail_comes_of_age(tmp_path, monkeypatch):
    monkeypatch.setattr(maildirs, "_SETTLED_SECONDS", 0.02)
    file = put(tmp_path / "mail", name="one:2,")
    put(tmp_path / "mail", tagged("ham", 1), "two:2,")
    site = Site(tmp_path, {"maildir": "mail", "teaches": "site"})
    time.sleep(0.05)
    site.follow()
    with monkeypatch.context() as patch:
        patch.delattr(maildirs.MaildirAccount, "listing")
        assert site.follow(RAW) is None
    file.rename(f"{file}S")
    time.sleep(0.05)
    assert (site.follow(RAW), site.lesson(tagged("ham", 1))) == ("presumed ham", None)
    site.configure(wait_days=0)
    assert site.follow(tagged("ham", 1)) == "presumed ham"


def test_a_new_store_is_taught_afresh(tmp_path):
    put(tmp_path / "mail/.Junk")
    site = Site(tmp_path, {"maildir": "mail", "teaches": "site"})
    site.follow()
    for file in site.state_dir.glob("store.sqlite*"):
        file.unlink()
    shutil.rmtree(site.state_dir / "snapshot")
    assert site.follow(RAW) == "spam"


def test_a_labelled_folder_does_not_undo_a_correction(tmp_path):
    put(tmp_path / "spam")
    site = Site(
        tmp_path, {"path": "spam", "label": "spam", "user": "Ann@example.test"}, user="ann@example.test"
    )
    assert site.follow(RAW) == "spam"
    site.correct(RAW, "ham")
    assert site.follow(RAW) == "ham"
    site.lose_bookmarks()
    assert site.follow(RAW) == "ham"


@pytest.mark.parametrize(
    ("verdict", "label", "outcome"),
    [("spam", "spam", "ham"), ("ham", "ham", "spam"), ("unsure", "ham", "spam"), ("ham", "spam", "spam")],
)
def test_only_a_move_into_a_labelled_folder_outranks_a_correction(tmp_path, verdict, label, outcome):
    put(tmp_path / "folder")
    site = Site(tmp_path, {"path": "folder", "label": label})
    site.follow()
    put(tmp_path / "folder", raw := tagged(verdict, 1), "two:2,")
    site.correct(raw, "ham" if label == "spam" else "spam")
    assert site.follow(raw) == outcome


def test_retrain_twice(tmp_path):
    put(tmp_path / "mail/ann@example.test/.Junk")
    put(tmp_path / "ham")
    site = Site(tmp_path, {"maildir": "mail/{user}"}, {"path": "ham", "label": "ham"})
    first, second = (mailguard("retrain", "--config", site.config_file).stdout.decode() for _ in range(2))
    assert "Learned 2 new" in first
    assert "1 user" in first
    assert "Learned 0 new, corrected 0, already knew 0" in second
    assert str(site.state_dir) in second


def test_retrain_says_when_it_expires_lessons(tmp_path):
    write_samples(tmp_path / "ham", "ham", range(110))
    (config := tmp_path / "config.yaml").write_text(
        "{state_dir: state, store: {max_lessons: 100}, sources: [{path: ham, label: ham}]}"
    )
    first, second = (mailguard("retrain", "--config", config).stdout for _ in range(2))
    assert b"Expired the oldest of 110 lessons" in first
    assert b"Expired" not in second
