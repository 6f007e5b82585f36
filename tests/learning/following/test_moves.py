"""What people do in a mail client, on real Dovecot, as seen through the Maildir and through IMAP."""

import os
import subprocess
import time

import pytest

from tests.learning.following.site import Site, tagged
from tests.support.imap import Person
from tests.support.shared import program

pytestmark = pytest.mark.slow


@pytest.fixture
def person(server):
    with Person(server, next(server.unused)) as person:
        yield person


@pytest.fixture(params=["maildir", "imap"])
def site(request, server, person, tmp_path):
    return Site(tmp_path, server.source(request.param, person.address), user=person.address)


@pytest.fixture
def deliver(server, person):
    def deliver(verdict, number=0):
        server.deliver(person.address, raw := tagged(verdict, number))
        return raw

    return deliver


# The verdict in our header, and then steps. "= X" is a poll, after which the lesson must be X.
STORIES = [
    "ham, moves INBOX Junk, = spam, moves Junk INBOX, = ham, moves INBOX Junk, = spam",
    "spam, = None, moves Junk INBOX, = ham, moves INBOX Junk, = spam",
    "spam, reads Junk, = presumed spam, moves Junk Archive, = ham, moves Archive INBOX, = ham",
    "ham, reads INBOX, = presumed ham, moves INBOX Archive, = presumed ham, moves Archive Junk, = spam",
    "ham, = None, reads INBOX, moves INBOX Trash, = None, expunges Trash, = None",
    "spam, = None, reads Junk, moves Junk Trash, = None, moves Trash INBOX, = ham",
    "ham, moves INBOX Junk, = spam, moves Junk Trash, = spam, expunges Trash, = spam",
    "ham, reads INBOX, marks_deleted INBOX, = None",
    "ham, copies INBOX Junk, marks_deleted INBOX, = spam, copies Junk INBOX, marks_deleted Junk, = ham",
    "ham, reads INBOX, copies INBOX Junk, = spam, moves INBOX Archive, = spam, expunges Junk, = spam",
    "ham, copies INBOX Junk, = spam, moves Junk INBOX, = ham",
    "spam, = None, copies Junk INBOX, = ham, reads Junk, = ham, expunges INBOX, = ham",
    "unsure, = None, reads INBOX, = presumed ham, moves INBOX Junk, = spam",
    "untrained, moves INBOX Junk, = spam",
    ", = None, reads INBOX, = presumed ham, moves INBOX Junk, = spam",
    "ham, reads INBOX, copies INBOX Sent, moves INBOX Drafts, = None",
    # Folders whose role is unknown.
    "ham, reads INBOX, moves INBOX Nevyžádaná, = None, moves Nevyžádaná INBOX, = presumed ham",
    "ham, reads INBOX, moves INBOX Archive.Skräp, = None, moves Archive.Skräp Archive.2026, = presumed ham",
    "ham, reads INBOX, = presumed ham, moves INBOX Skräp, = None, moves Skräp INBOX, = presumed ham",
    "ham, moves INBOX Junk, = spam, moves Junk Koš, = spam, gives Koš \\Flagged, = spam",
    "ham, moves INBOX Junk, = spam, moves Junk Koš, = spam, moves Koš INBOX, = ham",
    "spam, reads Junk, = presumed spam, gives Junk \\Answered, moves Junk Skräp, = presumed spam",
    "spam, = None, moves Junk INBOX, = ham, moves INBOX Work, = ham",
    "ham, moves INBOX Work, = None, gives Work \\Answered, = presumed ham, moves Work Junk, = spam",
    "ham, gives INBOX \\Flagged, = presumed ham, moves INBOX Work, = presumed ham",
    # Keywords.
    "ham, reads INBOX, gives INBOX $Junk, = spam, takes INBOX $Junk, gives INBOX $NotJunk, = ham",
    "ham, gives INBOX NonJunk, = ham, gives INBOX Junk, = spam, takes INBOX Junk, = spam",
    "ham, reads INBOX, = presumed ham, gives INBOX $label1, gives INBOX junk, = spam",
    "ham, reads INBOX, gives INBOX $Junk, gives INBOX NonJunk, = None",
    "ham, moves INBOX Work, gives Work $Junk, = spam",
    "ham, gives INBOX NonJunk, moves INBOX Junk, = spam",
    "ham, = None, gives INBOX NonJunk, moves INBOX Junk, = spam",
    "ham, gives INBOX $Junk, moves INBOX Junk, = spam, moves Junk INBOX, = ham, reads INBOX, = ham",
    "spam, gives Junk $Junk, = None, gives Junk $NotJunk, = ham",
]


@pytest.mark.parametrize("story", STORIES)
def test_story(story, site, person, deliver):
    verdict, *steps = story.split(", ")
    raw = deliver(verdict)
    for number, step in enumerate(steps):
        deed, *words = step.split()
        if deed == "=":
            assert str(site.follow(raw)) == " ".join(words), steps[: number + 1]
        else:
            if deed == "moves" and not person.folder_exists(words[1]):
                person.create_folder(words[1])
            getattr(person, deed)(*words)
    assert site.lesson(raw, user="") is None


def test_unread_mail_comes_of_age_unless_it_is_unsure(site, deliver):
    messages = [deliver(verdict, number) for number, verdict in enumerate(["ham", "spam", "", "unsure"])]
    site.follow()
    assert list(map(site.lesson, messages)) == [None] * 4
    site.configure(wait_days=0)
    site.follow()
    assert list(map(site.lesson, messages)) == ["presumed ham", "presumed spam", "presumed ham", None]


def test_a_rescue_before_the_first_look(site, server, person, deliver):
    rescued = deliver("spam")
    (file,) = (server.maildir(person.address) / ".Junk/new").iterdir()
    os.utime(file, (time.time() - 600,) * 2)
    # Dovecot has cached the time of delivery.
    (file.parents[1] / "dovecot.index.cache").unlink(missing_ok=True)
    deliver("ham", 1)
    person.moves("Junk", "INBOX")
    assert site.follow(rescued) == "ham"


def test_read_spam_in_the_inbox_is_a_rescue_only_where_spam_gets_filed(site, server, person, deliver):
    unfiled = tagged("spam").replace(b"X-Spam-Flag: YES\r\n", b"")
    server.deliver(person.address, unfiled)
    person.reads("INBOX")
    site.configure(wait_days=0)
    assert site.follow(unfiled) is None
    deliver("spam", 1)
    assert site.follow(unfiled) == "ham"


def test_two_deliveries_with_different_verdicts_teach_nothing(site, person, deliver):
    raw = deliver("ham")
    site.follow()
    deliver("spam")
    person.reads("INBOX")
    person.reads("Junk")
    assert site.follow(raw) is None


def test_a_correction_outlasts_renumbering_and_lost_bookmarks(site, server, person, deliver):
    junked, kept = deliver("ham"), tagged("ham", 1)
    person.moves("INBOX", "Junk")
    deliver("ham", 1)
    person.reads("INBOX")
    site.follow()
    site.correct(junked, "ham")
    site.correct(kept, "spam")
    doveadm = [program("doveadm"), "-c", server.config_file, "mailbox", "update", "-u", person.address]
    person.unselect_folder()
    for folder in ("INBOX", "Junk"):
        subprocess.run([*doveadm, "--uid-validity", "7", folder], check=True)
        assert person.folder_status(folder)[b"UIDVALIDITY"] == 7
    assert (site.follow(junked), site.lesson(kept)) == ("ham", "spam")
    site.lose_bookmarks()
    assert (site.follow(junked), site.lesson(kept)) == ("ham", "spam")
    person.moves("Junk", "Archive")
    site.follow()
    person.moves("Archive", "Junk")
    assert site.follow(junked) == "spam"


def test_a_correction_made_after_a_move_stands(site, person, deliver):
    raw = deliver("ham")
    site.follow()
    person.moves("INBOX", "Junk")
    time.sleep(1.1)  # Lessons are timed to the second.
    site.correct(raw, "ham")
    assert site.follow(raw) == "ham"


def test_no_presumption_goes_against_a_correction_for_the_site(site, person, deliver):
    raw = deliver("spam")
    person.reads("Junk")
    site.correct(raw, "ham", user="")
    assert site.follow(raw) is None


def test_folders_by_name(site, person, deliver):
    folders = {"Courrier indésirable": "spam", "Mist": "spam", "Trash.Old": None, "Junk.Mistakes": None}
    site.configure(junk_folders=["Junk", "courrier indésirable", "Mist"])
    for number, (folder, lesson) in enumerate(folders.items()):
        raw = deliver("ham", number)
        person.create_folder(folder)
        person.reads("INBOX")
        person.moves("INBOX", folder)
        assert site.follow(raw) == lesson


@pytest.mark.parametrize("pattern", ["work", "W*", "*"])
def test_the_administrator_names_the_folders_for_keeping(site, person, deliver, pattern):
    raw = deliver("ham")
    person.create_folder("Work")
    person.reads("INBOX")
    person.moves("INBOX", "Work")
    site.configure(wait_days=0)
    assert site.follow(raw) is None
    site.configure(ham_folders=[pattern])
    assert site.follow(raw) == "presumed ham"


def test_a_mail_programs_routine_keyword_does_not_undo_a_correction(site, person, deliver):
    raw = deliver("ham")
    site.follow()
    site.correct(raw, "spam")
    person.gives("INBOX", "NonJunk")
    assert site.follow(raw) == "spam"
