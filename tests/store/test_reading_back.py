"""Whatever text comes in, it is refused with a reason, or what is stored of it can be read and used again."""

import contextlib
import io
import json
import random
import time

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.config.people import Party
from mailguard.config.sender_lists import parse_sender
from mailguard.core.addresses import parse_user
from mailguard.core.envelope import new_id
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.delivery.transaction import Address
from mailguard.learning.mailboxes.bookmarks import Bookmark, Bookmarks
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.learning.training.transfer import export, import_lessons
from mailguard.records.history.database import Query, open_history
from mailguard.records.quarantine.envelope import HeldEnvelope
from mailguard.records.quarantine.shared import open_shared
from mailguard.records.quarantine.spool import Spool
from mailguard.services.choices import all_preferences, choose
from mailguard.services.senders import BadEntryError, add_entry, listed_entries, remove_entry
from mailguard.store.lessons import SENT, layer_of
from mailguard.store.sent import SentMessage
from mailguard.store.store import open_store
from mailguard.store.throttle.accounts import account_name, count_spam, resume, stopped_accounts
from mailguard.store.throttle.table import open_throttle
from tests.support.actors import admin
from tests.support.mail import sample

ODD = [
    *"\0\n\r\t\x1c\x7f\x85\u2028\ud800\udcff\ufeff\u200b\u202e\u0301\u037e\u3002\uff20\U0001f600İßẞ①é",
    *" @@\"\"''\\,;:<>()[]*+./%?=",
    *("mailto:", "%40", "%00", "xn--", "user:"),
]
SHAPES = [
    "ann@example.test",
    '"ann"@example.test',
    "Ann <a+b@example.test>",
    "ann",
    "*.example",
    "10.0.0.0/8",
    "",
]


def texts(count, seed=0):
    """Ordinary names, each with a few odd pieces put in."""
    chance = random.Random(seed)
    for _ in range(count):
        text = chance.choice(SHAPES)
        for _ in range(chance.randint(1, 3)):
            at = chance.choice([0, 1, len(text), chance.randint(0, len(text))])
            text = text[:at] + chance.choice(ODD) + text[at + chance.randint(0, 1) :]
        yield text


def taken(parse, count):
    for text in texts(count):
        with contextlib.suppress(ValueError):
            yield parse(text)


def off_the_wire(count):
    """Front ends leave no surrogate in an envelope."""
    return [
        text.encode(errors="replace").decode()
        for text in (*(f"a{odd}b@x.test" for odd in ODD), *texts(count))
    ]


def exported(site):
    with open_store(site.config) as store:
        export(store, file := io.BytesIO())
    return file.getvalue()


def test_a_sender_that_is_taken_reads_back_as_itself():
    names = set(taken(parse_sender, 20_000))
    assert len(names) > 500
    assert [name for name in names if not Party(name).spelling == parse_sender(name) == name] == []


def test_a_user_that_is_taken_can_be_named_again_as_shown():
    names = set(taken(parse_user, 20_000))
    assert len(names) > 500
    assert [name for name in names if parse_user(name) != name] == []


def test_sender_entries(new_site, tmp_path):
    site, added = new_site(tmp_path, people={"deny": ["pest.example"]}), set()
    for number, text in enumerate(texts(120)):
        with contextlib.suppress(BadEntryError):
            added.add(add_entry(admin(site.config), "block", *[(text,), ("x.example", text)][number % 2])[:2])
    assert {entry[:2] for entry in listed_entries(admin(site.config))} == added and len(added) > 10
    assert site.judge(b"From: x@pest.example\r\n\r\n").rule == "deny-domain"
    for text in texts(20, seed=1):
        with pytest.raises(BadEntryError):
            remove_entry(admin(site.config), text, "nobody@example.test")
    for person, sender in added:
        remove_entry(admin(site.config), sender, person)
    assert not listed_entries(admin(site.config))


def test_people_with_their_choices_and_lessons_survive_export_and_backup(new_site, tmp_path):
    site, imported, restored = (new_site(tmp_path / name) for name in "abc")
    people = {site.config.people.person(name) for name in taken(parse_user, 40)}
    for person in people:
        choose(admin(site.config), person, wants_digest=False)
        site.teach(("spam", sample("spam", 1)), user=person)
    # As the recorder names whoever sent a message.
    logins = [printable(site.config.people.person(login), 320) for login in off_the_wire(40)]
    with open_trainer(site.config) as trainer:
        trainer.note_sent(
            [SentMessage(b"<%d@x>" % number, login, logins) for number, login in enumerate(logins)]
        )
        note_correspondents(trainer, zip(logins, reversed(logins), strict=True))
    with open_trainer(imported.config) as trainer:
        import_lessons(trainer, exported(site).splitlines(), "export")
    back_up(site.config, tmp_path / "backup")
    restore(restored.config, tmp_path / "backup", replace=False)
    assert set(all_preferences(admin(restored.config))) == people and len(people) > 5
    assert exported(restored) == exported(site)
    for layer in (SENT, *map(layer_of, people)):
        assert imported.counts(layer) == site.counts(layer)


def test_an_import_stores_nothing_that_cannot_be_exported_and_imported_again(new_site, tmp_path):
    source, site, second = (new_site(tmp_path / name) for name in "abc")
    source.teach(("ham", sample("ham", 1)))
    start, line, *_, end = exported(source).splitlines()
    lesson, added = json.loads(line), 0
    with open_trainer(site.config) as trainer:
        for number, text in enumerate(texts(45)):
            odd = [{"layer": f"user:{text}"}, {"category": text}, {"teacher": text, "layer": SENT}][
                number % 3
            ]
            line = json.dumps(lesson | odd | {"digest": f"{number:032x}"}).encode()
            with contextlib.suppress(MailguardError):
                added += import_lessons(trainer, [start, line, end], "export")[0]
    with open_trainer(second.config) as trainer:
        assert import_lessons(trainer, exported(site).splitlines(), "export") == (added, 0) and added > 10


def test_a_suspended_login_can_be_resumed_by_the_name_that_is_shown(new_site, tmp_path):
    config = new_site(tmp_path, outbound={"suspend_after_spam": 1}).config
    names = {account_name(login, config) for login in texts(40)}
    with open_throttle(config) as table, table.writing():
        for name in names:
            count_spam(table, name, "\0\udcff", 1)
    assert {account.login for account in stopped_accounts(config)} == names
    assert {resume(config, name) for name in names} == names and not stopped_accounts(config)


def test_the_envelope_of_held_mail(new_site, tmp_path):
    site = new_site(tmp_path)
    with open_shared(site.config, True) if site.url else contextlib.nullcontext(Spool(site.state)) as shelf:
        for text in texts(60):
            address = Address(text, (text,))
            held = HeldEnvelope(
                new_id(), time.time(), address, [address], {"HELO": text}, False, text, 0.9, text, text
            )
            shelf.put(held, b"\0\n\r\n")
            assert shelf.read(held.id) == (held.sealed(b"\0\n\r\n"), b"\0\n\r\n")


def test_history_entries(new_site, tmp_path):
    site = new_site(tmp_path)
    for text in off_the_wire(20):
        raw = f"From: {text}\r\nSubject: {text}\r\n\r\nhttp://{text}/".encode() + b"\xff"
        said = dict.fromkeys(("sender", "login", "helo", "queue_id"), text)
        [mail_id] = site.record(raw, recipients=(text, "bob@example.test"), **said)
        with open_history(site.config) as history:
            entry = history.entry(mail_id)
            assert [fate.recipient for fate in entry.fates] == entry.recipients and len(entry.recipients) == 2
            assert history.text(mail_id)[1]
    with open_history(site.config) as history:
        for text in texts(100):
            with contextlib.suppress(MailguardError):
                assert history.count(Query(text)) == len(history.search(Query(text, limit=1000)))


def test_bookmarks(tmp_path):
    records = {text: Bookmark(maildir_names=[text]) for text in texts(200)}
    first, second = Bookmarks(tmp_path / "a"), Bookmarks(tmp_path / "b")
    first.save_together(records)
    second.replace_everything(first.everything())
    assert second.load(records, Bookmark) == records
