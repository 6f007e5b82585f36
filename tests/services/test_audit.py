"""Every service that changes something, or shows a message's text, leaves an entry in the audit log."""

import importlib
import inspect
import os
import pkgutil
import time

import pytest
from msgspec.structs import replace

from mailguard import services
from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.cli.common.store_copy import copy_site
from mailguard.core.clock import Horizon
from mailguard.learning.mailboxes import Message
from mailguard.records.audit import log, waiting
from mailguard.records.history.database import BadQueryError, NotFoundError
from mailguard.services import (
    audit,
    campaigns,
    choices,
    erasure,
    held_mail,
    history,
    lessons,
    letter,
    links,
    operators,
    outbound,
    senders,
)
from mailguard.services.actor import NotAllowedError, User
from mailguard.services.audit import AuditQuery
from mailguard.services.release import NotDeliveredError, release
from mailguard.store.throttle import accounts
from mailguard.store.throttle.table import open_throttle
from tests.support.actors import admin, operator
from tests.support.campaigns import copy
from tests.support.held import hold
from tests.support.mail import message, sample
from tests.support.network import free_port
from tests.support.sink import Sink
from tests.support.site import Site

ANN, BOB, PEST, HELP = "ann@north.example", "bob@south.example", "pest@example.org", "help@north.example"
SECRET_WORD = "zanzibar"
RAW = message(f"Meet me in {SECRET_WORD}.", f"About {SECRET_WORD}")


def held(site):
    return hold(site.state, ANN, subject=SECRET_WORD, text=SECRET_WORD)


def seen(site):
    return site.record(RAW, recipients=(ANN,))[0]


def suspended(site):
    with open_throttle(site.config) as table, table.writing():
        accounts.count_spam(table, ANN, "", 1)
    return ANN


def named(site):
    return operators.add(site.admin, HELP, "helpdesk", "north").address


def listed(site):
    return senders.add_entry(site.admin, "block", PEST, ANN).sender


def token(site):
    operators.new_token(site.admin, named(site))
    return operators.list_operators(site.admin)[0].tokens[0].id


def campaign(site):
    return site.record(*map(copy, range(3)), recipients=(ANN,))[0]


# For each service, the action that it must record, and its arguments after the actor. Each is for north.
RECORDED = {
    campaigns.judge: ("learn", lambda site: [campaign(site), "spam"]),
    choices.choose: ("choose", lambda site: [ANN, None, False]),
    erasure.erase_person: ("erase-user", lambda site: [ANN]),
    held_mail.delete: ("delete", lambda site: [held(site)]),
    held_mail.delete_all: ("delete", lambda site: [[held(site)]]),
    held_mail.discard: ("discard", lambda site: [held(site)]),
    held_mail.read: ("read", lambda site: [held(site)]),
    history.explain: ("read", lambda site: [seen(site)]),
    lessons.forget_messages: ("forget", lambda site: [[Message("file", RAW)], ANN]),
    lessons.take_back: ("forget", lambda site: [seen(site), ANN]),
    lessons.teach: ("learn", lambda site: [[seen(site)], "spam"]),
    lessons.teach_mailboxes: ("learn", lambda site: [[([Message("file", RAW)], "spam", "")], ANN]),
    lessons.teach_message: ("learn", lambda site: [RAW, "spam", ANN]),
    letter.html_parts: ("read", lambda site: [held(site)]),
    letter.show: ("read", lambda site: [held(site)]),
    links.link_for: ("link", lambda site: [ANN]),
    links.revoke_links: ("revoke-links", lambda site: [ANN]),
    operators.add: ("add-operator", lambda site: [HELP, "viewer", "north"]),
    operators.mail_link: ("link", lambda site: [named(site)]),
    operators.new_link: ("link", lambda site: [named(site), "https://filter.example"]),
    operators.new_token: ("add-token", lambda site: [named(site)]),
    operators.remove: ("remove-operator", lambda site: [named(site)]),
    operators.revoke_token: ("revoke-token", lambda site: [token(site)]),
    outbound.resume: ("resume", lambda site: [suspended(site)]),
    release: ("release", lambda site: [held(site)]),
    senders.add_author: ("allow", lambda site: ["allow", [PEST], ANN]),
    senders.add_entry: ("block", lambda site: ["block", PEST, ANN]),
    senders.remove_entry: ("unlist", lambda site: [listed(site), ANN]),
}
RECORDED_IN_OTHER_TESTS = {
    "erasure.erase_tenant",
    "operators.remove_all_of",
    # These need Dovecot.
    "recall.recall",
    "recall.recall_reported",
    "recall.undo_recall",
}
NOTHING_TO_RECORD = {
    "audit.search",
    "campaigns.describe",
    "campaigns.list_campaigns",
    "campaigns.recalled_for",
    "choices.all_preferences",
    "choices.preference_of",
    "choices.reader_of",
    "dmarc.summaries",
    "held_mail.authors_of",
    "held_mail.count",
    "held_mail.ids",
    "held_mail.is_held",
    "held_mail.search",
    "history.compare",
    "history.count",
    "history.entry",
    "history.filed_as_spam",
    "history.hits_by_rule",
    "history.recent_trends",
    "history.search",
    "history.search_and_count",
    "operators.list_operators",
    "outbound.stopped_accounts",
    "outlook.of_entry",
    "outlook.of_message",
    "report.make_report",
    "senders.doubt_about",
    "senders.listed_entries",
    "status.look_up",
    "parts.part_statuses",
    "status.most_telling",
    "status.summarise",
    "trials.cutoffs_in_force",
    "trials.rules_in_force",
    "trials.try_message",
    "trials.try_rules",
}


def name_of(service):
    return f"{service.__module__.rpartition('.')[2]}.{service.__name__}"


@pytest.fixture(scope="module")
def sink():
    with Sink() as sink:
        yield sink


def set_up(site, port):
    site.configure(
        server={"relay": f"127.0.0.1:{port}", "local_domains": ["north.example", "south.example"]},
        tenants={name: {"domains": [f"{name}.example"]} for name in ("north", "south")},
        console={"url": "https://filter.example"},
        outbound={"suspend_after_spam": 1},
    )
    site.admin = admin(site.config, "console")
    return site


@pytest.fixture
def site(tmp_path, sink):
    sink.reset()
    return set_up(Site(tmp_path), sink.port)


@pytest.fixture
def either_site(new_site, tmp_path, sink):
    return set_up(new_site(tmp_path / "site"), sink.port)


def entries(actor, /, **query):
    return audit.search(actor, AuditQuery(**query, limit=1000))


def test_no_service_is_left_out():
    modules = [
        importlib.import_module(found.name)
        for found in pkgutil.walk_packages(services.__path__, "mailguard.services.")
    ]
    found = {
        name_of(function)
        for module in modules
        for _, function in inspect.getmembers(module, inspect.isfunction)
        if hasattr(function, "needs")
    }
    assert found == {*map(name_of, RECORDED), *RECORDED_IN_OTHER_TESTS, *NOTHING_TO_RECORD}


@pytest.mark.parametrize("service", RECORDED, ids=name_of)
def test_a_service_records_who_did_what(site, service):
    action, make_arguments = RECORDED[service]
    site.teach(("spam", RAW), user=ANN)
    arguments, actor = make_arguments(site), operator(site.config, "admin", via="api")
    if inspect.isgenerator(result := service(actor, *arguments)):
        list(result)
    found = entries(site.admin, actor=actor.name)
    assert {(entry.action, entry.via, entry.role, entry.tenant) for entry in found} == {
        (action, "api", "admin", "north")
    }
    assert abs(found[0].time.timestamp() - time.time()) < 600
    assert not any(SECRET_WORD.encode() in file.read_bytes() for file in site.state.glob("audit.sqlite*"))


def test_each_tenant_sees_its_own_part_of_a_release(either_site):
    site = either_site
    release(site.admin, mail_id := hold(site.state, ANN, BOB))
    for tenant, user in (("north", ANN), ("south", BOB)):
        [entry] = entries(operator(site.config, "admin", tenant))
        assert (entry.actor, entry.action, entry.message, entry.users) == (
            "secret",
            "release",
            mail_id,
            [user],
        )
    north = operator(site.config, "admin", "north")
    assert entries(north, text=BOB) == [] and len(entries(site.admin, message=mail_id)) == 2
    with pytest.raises(NotAllowedError):
        entries(north, tenant="south")
    for actor in (operator(site.config, "helpdesk"), operator(site.config, "viewer"), User(site.config, ANN)):
        with pytest.raises(NotAllowedError):
            entries(actor)


def test_what_was_not_done_is_not_recorded(site):
    mail_id, bob = held(site), User(site.config, BOB)
    for service in (held_mail.read, held_mail.delete, release):
        with pytest.raises(NotFoundError):
            service(bob, mail_id)
    history.explain(operator(site.config, "viewer"), seen(site))
    with pytest.raises(NotDeliveredError):
        release(set_up(site, free_port()).admin, mail_id)
    assert entries(site.admin) == []


def test_a_user_who_deletes_has_not_read(site):
    held_mail.delete(User(site.config, ANN), hold(site.state, ANN, BOB))
    [entry] = entries(site.admin)
    assert (entry.actor, entry.role, entry.via, entry.action) == (ANN, "user", "own-page", "delete")
    assert (entry.users, entry.tenant) == ([ANN], "north")


def test_a_page_and_its_frames_are_one_reading(site):
    mail_id, other = held(site), operator(site.config, "helpdesk")
    for actor in (site.admin, other):
        letter.show(actor, mail_id)
        letter.html_parts(actor, mail_id)
    assert [entry.actor for entry in entries(site.admin)] == [other.name, "secret"]


def test_a_mailbox_is_one_entry(site):
    mailbox = [Message("file", sample("spam", number)) for number in range(30)]
    lessons.teach_mailboxes(site.admin, [(mailbox, "spam", "")])
    [entry] = entries(site.admin)
    assert entry.details == {"label": "spam", "new": 30, "corrected": 0}


def test_searching(either_site):
    actor = either_site.admin
    for sender in ("a_b@example.org", "axb@example.org", "c@example.org"):
        audit.record(actor, "block", sender, [ANN])
    audit.record(actor, "read", owners=[BOB], message="1234")
    everything = entries(actor)
    assert [entry.target for entry in entries(actor, text="A_B Ann+x@north.example")] == ["a_b@example.org"]
    assert entries(actor, before=everything[1].id) == everything[2:]
    assert entries(actor, action="read") == entries(actor, tenant="south") == everything[:1]
    assert entries(actor, text="\0 % \udc80") == entries(actor, since=time.time() + 60) == []
    with pytest.raises(BadQueryError):
        entries(actor, action="relase")


def test_entries_wait_while_the_database_is_unusable(site, sink):
    (database := site.state / "audit.sqlite").mkdir(parents=True)
    mail_id = hold(site.state, *(f"{os.urandom(8).hex()}@north.example" for _ in range(40)))
    held_mail.read(site.admin, mail_id)
    release(site.admin, mail_id)
    assert sink.messages and not any(file.stat().st_size for file in site.state.glob(".audit-*"))
    database.rmdir()
    found = entries(site.admin)
    assert [(entry.action, len(entry.users)) for entry in found] == [("release", 40), ("read", 40)]
    assert not list(site.state.glob(".audit-*"))


def test_with_nowhere_to_record_no_text_is_shown_but_mail_is_released(site, sink, monkeypatch, caplog):
    def refuse(path):
        raise OSError("Read-only file system")

    (site.state / "audit.sqlite").mkdir(parents=True)
    monkeypatch.setattr(waiting, "touch_private", refuse)
    with pytest.raises(log.NotRecordedError):
        letter.show(site.admin, mail_id := held(site))
    release(site.admin, mail_id)
    assert sink.messages and f'"action":"release","message":"{mail_id}"' in caplog.text


def test_old_entries_expire_unless_the_clock_was_wrong(either_site):
    actor, now = either_site.admin, time.time()
    audit.record(actor, "backup")
    for horizon in (Horizon(now - 60), Horizon(now + 600, ((now - 60, now + 300),))):
        log.expire(actor.config, horizon)
        assert entries(actor)
    log.expire(actor.config, Horizon(now + 600))
    assert not entries(actor)


def test_a_restore_loses_no_entry(either_site, tmp_path):
    site = either_site.trained(2)
    audit.record(site.admin, "block", "old@example.org")
    back_up(site.config, tmp_path / "backup")
    log.expire(site.config, Horizon(time.time() + 600))
    audit.record(site.admin, "block", "new@example.org")
    restore(site.config, tmp_path / "backup", replace=True)
    assert [entry.target for entry in entries(site.admin)] == ["new@example.org", "old@example.org"]


def test_a_copy_of_the_store_loses_no_entry(postgres, tmp_path):
    audit.record(admin(Site(tmp_path).trained(2).config), "block", "local@example.org")
    audit.record(shared := admin(Site(tmp_path, postgres.new_url()).config), "block", "shared@example.org")
    copy_site(shared.config, to_postgres=True, may_discard=True)
    assert [entry.target for entry in entries(shared)] == ["shared@example.org", "local@example.org"]


def test_an_erased_user_leaves_entries_but_no_address(either_site):
    site = either_site
    senders.add_entry(User(site.config, ANN), "block", PEST)
    release(site.admin, hold(site.state, ANN, BOB))
    erasure.erase_person(site.admin, ANN)
    stand_in = entries(site.admin)[0].target
    assert [entry.action for entry in entries(site.admin, text=stand_in)] == [
        "erase-user",
        "release",
        "block",
    ]
    # Nothing that is kept can confirm a guess at the address.
    erasure.erase_person(site.admin, ANN)
    assert entries(site.admin, text=ANN) == [] and entries(site.admin)[0].target != stand_in
    assert ANN not in (left := str(entries(site.admin))) and PEST not in left and BOB in left
    assert not any(ANN.encode() in file.read_bytes() for file in site.state.glob("audit.sqlite*"))


def test_an_erased_tenant_leaves_entries_for_the_site_alone(either_site):
    site = either_site
    north = operator(site.config, "admin", "north")
    senders.add_entry(north, "block", PEST, ANN)
    release(site.admin, hold(site.state, ANN, BOB))
    named(site)
    erasure.erase_tenant(site.admin, "north")
    erased, *left = entries(site.admin)
    assert (erased.action, erased.target) == ("erase-tenant", "north")
    assert [entry.action for entry in left] == [
        "remove-operator",
        "add-operator",
        "release",
        "release",
        "block",
    ]
    assert "north" not in str(left) and PEST not in str(left) and entries(north) == []
    assert len(entries(site.admin, actor="secret")) == 5


def test_erasing_a_tenant_covers_entries_from_before_it_was_one(site):
    senders.add_entry(User(replace(site.config, tenants={}), ANN), "block", PEST)
    erasure.erase_tenant(site.admin, "north")
    [left] = entries(site.admin, action="block")
    assert "north" not in str(left) and PEST not in str(left)
