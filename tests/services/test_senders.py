"""Entries of the allow and deny lists that are kept in the store."""

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.learning.training.trainer import open_trainer
from mailguard.services.senders import BadEntryError, add_author, add_entry, listed_entries, remove_entry
from tests.support.actors import admin
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"
PEOPLE = {"authentication_servers": ["mx.example.test"], "aliases": {"boss@example.test": ANN}}
FORGED = b"From: Kim <kim@shop.example>\r\nSubject: Hello\r\n\r\nHello.\r\n"
PROVEN = b"Authentication-Results: mx.example.test; dkim=pass header.d=shop.example\r\n" + FORGED


def rules(site, raw):
    result = site.result(raw, "boss+x@example.test", BOB, answers_each=True)
    return [weighing.decision.rule for weighing in result.weighed.values()]


def test_entries_apply_at_once_to_their_owner_and_need_proof(new_site, tmp_path):
    site = new_site(tmp_path, people=PEOPLE)
    assert rules(site, PROVEN) == ["untrained"] * 2
    add_entry(admin(site.config), "allow", "Kim <KIM@shop.example>", "boss@example.test")
    assert rules(site, PROVEN) == ["allow-address", "untrained"]
    assert rules(site, FORGED) == ["untrained"] * 2
    add_entry(admin(site.config), "block", "*@Shop.Example")
    assert rules(site, PROVEN) == rules(site, FORGED) == ["deny-domain"] * 2
    add_entry(admin(site.config), "allow", "shop.example")
    add_entry(admin(site.config), "block", "kim@shop.example", ANN)
    assert rules(site, PROVEN) == ["deny-address", "allow-domain"]
    assert rules(site, FORGED) == ["deny-address", "untrained"]
    for entry in listed_entries(admin(site.config)):
        remove_entry(admin(site.config), entry.sender, entry.person)
    assert rules(site, PROVEN) == ["untrained"] * 2


def test_entries_are_backed_up_and_go_with_their_owner(tmp_path):
    site, other = Site(tmp_path / "site"), Site(tmp_path / "other")
    for user in ("", ANN):
        add_entry(admin(site.config), "block", ".example", user)
    back_up(site.config, tmp_path / "backup")
    restore(other.config, tmp_path / "backup", replace=False)
    assert other.judge(FORGED).rule == "deny-domain" and len(listed_entries(admin(other.config))) == 2
    with open_trainer(other.config) as trainer:
        trainer.forget_person(ANN)
    assert [entry.person for entry in listed_entries(admin(other.config))] == [""]


def test_what_cannot_work_is_refused(tmp_path):
    config = Site(tmp_path, checks={"authentication": False}, people={"deny": ["pest.example"]}).config
    with pytest.raises(BadEntryError, match="can be forged"):
        add_entry(admin(config), "allow", "kim@shop.example")
    with pytest.raises(BadEntryError, match="in the config file"):
        remove_entry(admin(config), "pest.example")
    for sender in ("", "com", "a\nallow b@c.example", "a b@c.example"):
        with pytest.raises(BadEntryError):
            add_entry(admin(config), "block", sender)


@pytest.mark.parametrize(
    "authors",
    [
        [],
        ["a@x.example", "b@x.example"],
        ["*@x.example"],
        ["@x.example"],
        ["x.example"],
        ["0.0.0.0/0"],
        ["a<@x.example"],
    ],
)
def test_a_from_header_cannot_have_more_than_one_address_allowed(tmp_path, authors):
    with pytest.raises(BadEntryError):
        add_author(admin(Site(tmp_path).config), "allow", authors, "")
