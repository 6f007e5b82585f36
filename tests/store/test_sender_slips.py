"""version-7-slips.tar.xz has sender entries as a release stored them for slips of typing. Never remake it."""

import sqlite3
import tarfile
from pathlib import Path

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.learning.training.trainer import open_trainer
from mailguard.services.senders import BadEntryError, add_entry, listed_entries, remove_entry, sole_author
from mailguard.store.list_entries import ListEntries
from tests.support.actors import admin
from tests.support.site import Site

ANN = "ann@example.test"
MENDED = {
    ("", "q@q.example", "block"),
    ("", "twice@q.example", "block"),
    ("", "at.example", "block"),
    ("", "pest.example", "block"),
    ("", ".123", "block"),
    ("", '"mailto:"@whole.example', "block"),
    (ANN, '"a@b"@c.example', "block"),
}


def released(folder):
    site = Site(folder, people={"deny": ["config.example"]})
    with tarfile.open(Path(__file__).with_name("version-7-slips.tar.xz")) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(site.state)
    return site


def letter(author):
    return f"From: {author}\r\nSubject: Hello\r\n\r\nHello.\r\n".encode()


def rule(site, author):
    return site.result(letter(author), ANN).for_recipient(ANN).rule


def test_the_other_entries_work_even_before_the_store_is_opened(tmp_path):
    site = released(tmp_path)
    assert rule(site, "x@config.example") == rule(site, "x@pest.example") == "deny-domain"


def test_slips_are_mended_and_every_entry_can_be_removed(tmp_path):
    site = released(tmp_path)
    with open_trainer(site.config) as trainer, trainer.changing():
        pass
    assert {entry[:3] for entry in listed_entries(admin(site.config))} == MENDED
    assert rule(site, "q@q.example") == rule(site, "a@b@c.example") == "deny-address"
    assert rule(site, "x@whole.example") == "untrained"
    for person, sender, _ in MENDED:
        remove_entry(admin(site.config), sender, person)
    assert not listed_entries(admin(site.config))


def test_slips_in_a_backup_are_mended(new_site, tmp_path):
    backup, site = released(tmp_path / "old").state / "store.sqlite", new_site(tmp_path / "new")
    sqlite3.connect(backup).execute("PRAGMA journal_mode = DELETE").connection.close()
    restore(site.config, backup, replace=False)
    assert {entry[:3] for entry in listed_entries(admin(site.config))} == MENDED
    assert rule(site, "q@q.example") == "deny-address"


def test_a_damaged_entry_costs_only_itself(new_site, tmp_path):
    site = new_site(tmp_path)
    add_entry(admin(site.config), "block", "pest.example")
    with open_trainer(site.config) as trainer, trainer.changing():
        for sender, action in [("x\nblock good.example", "block"), ("good.example", "bl0ck"), ("", "allow")]:
            ListEntries(trainer.store.database).add("", sender, action)
    assert (rule(site, "x@pest.example"), rule(site, "x@good.example")) == ("deny-domain", "untrained")


@pytest.mark.parametrize(
    "typed",
    ["mailto:q@q.example", "MAILTO:Q@q.example?subject=Hi", "Lee, Q <mailto:q@q.example>,", "'q@q.example'"],
)
def test_what_was_pasted_is_cleaned_up(tmp_path, typed):
    assert add_entry(admin(Site(tmp_path).config), "block", typed).sender == "q@q.example"


@pytest.mark.parametrize(
    "typed",
    ["a@b@c.example", "smtp:q@q.example", "a@x.example;b@y.example", "a@x.example, B <b@y.example>", "*.123"],
)
def test_a_slip_is_refused(tmp_path, typed):
    with pytest.raises(BadEntryError):
        add_entry(admin(Site(tmp_path).config), "block", typed)


@pytest.mark.parametrize("author", ["a@b@c.example", '"a b"@c.example', '"mailto:%2a"@c.example'])
def test_an_odd_author_can_be_blocked_and_nobody_else_with_them(tmp_path, author):
    site = Site(tmp_path)
    add_entry(admin(site.config), "block", sole_author([author]), ANN)
    assert (rule(site, author), rule(site, "x@c.example")) == ("deny-address", "untrained")
