"""Naming a user, and the lessons of addresses that an alias joins."""

import pytest

from mailguard.core.errors import MailguardError
from mailguard.learning.training.trainer import open_trainer
from tests.support.command import mailguard
from tests.support.mail import message, sample
from tests.support.site import Site

ANN, BOSS = "ann@example.org", "boss@example.org"
CATCH_ALL = {"aliases": {"@example.org": BOSS}}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).trained(30)


def test_a_name_for_nobody_is_not_the_site(site):
    before = site.counts()
    for command in (["forget", "--all"], ["forget", "-"], ["train", "--ham", "-"]):
        done = mailguard(
            *command, "--config", site.file, "--user", ".", stdin=sample("spam", 1), succeed=False
        )
        assert b"expected one mail address" in done.stderr
    with open_trainer(site.config) as trainer, pytest.raises(ValueError, match="the site's"):
        trainer.forget_person("")
    assert site.counts() == before


def test_a_source_for_nobody_is_refused(tmp_path):
    with pytest.raises(MailguardError, match="user: expected one mail address"):
        Site(tmp_path, sources=[{"path": "mail", "label": "ham", "user": "."}])


@pytest.mark.parametrize(
    ("user", "verdict"), [(".", b"spam"), ("", b"spam"), ("\udcff@\udcff", b"spam"), (f"Ann <{ANN}>", b"ham")]
)
def test_filter_delivers_whatever_the_name(site, user, verdict):
    site.teach(("ham", raw := sample("spam", 500)), user=ANN)
    done = mailguard("filter", "--config", site.file, "--user", user, stdin=raw)
    assert b"X-Mailguard: " + verdict in done.stdout


def test_a_mistyped_name_does_not_erase_the_owner_of_a_catch_all(site):
    site.configure(people=CATCH_ALL).teach(("ham", message()), user=BOSS)
    done = mailguard("forget", "--config", site.file, "--user", "amm@example.org", "--all", succeed=False)
    assert b"counts as boss@example.org's" in done.stderr
    assert b"Erased 1 lessons" in mailguard("forget", "--config", site.file, "--user", BOSS, "--all").stdout


def test_an_alias_brings_its_lessons_and_can_be_taken_back(site):
    site.teach(("ham", raw := sample("spam", 500)), user=ANN)
    before = site.counts(f"user:{ANN}")
    site.configure(people=CATCH_ALL)
    assert site.judge(raw, ANN).verdict == site.judge(raw, BOSS).verdict == "ham"
    assert site.teach(("ham", raw), user=BOSS).known == 1
    site.refit()
    site.configure()
    assert (site.judge(raw, ANN).verdict, site.judge(raw, BOSS).verdict) == ("ham", "spam")
    assert site.counts(f"user:{ANN}")[:2] == before[:2]


def test_lessons_under_an_alias_are_corrected_and_forgotten(tmp_path, new_site):
    site = new_site(tmp_path).trained(30)
    first, second = sample("spam", 500), sample("spam", 501)
    for user in (ANN, "bob@example.org"):
        site.teach(("ham", first), ("ham", second), user=user)
    site.configure(people=CATCH_ALL)
    assert site.teach(("spam", first), user=BOSS).corrected == 1
    assert site.forget(second, user=BOSS) == 1
    assert site.judge(first, ANN).verdict == "spam"
    assert site.counts(f"user:{BOSS}")[:2] == (1, 0)
    assert site.counts(f"user:{ANN}") == site.counts("user:bob@example.org") == (0, 0, {})
