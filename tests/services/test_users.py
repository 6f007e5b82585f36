"""A user sees and changes nothing of anybody else's, whichever service is asked."""

import importlib
import inspect
import pkgutil

import pytest

from mailguard import services
from mailguard.records.history.database import NotFoundError
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.services import choices, held_mail, history, lessons, letter, links, senders
from mailguard.services.actor import BadUserError, NotAllowedError, User
from mailguard.services.release import NotDeliveredError, release
from mailguard.store.preferences import Preference
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.mail import GTUBE, message
from tests.support.sink import Sink
from tests.support.site import Site

ANN, BOSS, BOB = "ann@example.test", "boss@example.test", "bob@example.test"
PEST = "pest@example.org"

# Each is tried below. A new service must refuse users, or be added here with a test.
OPEN_TO_USERS = {
    "actor": {"person_for", "reaches", "recipient_for"},
    "audit": {"record", "record_each"},
    "choices": {"all_preferences", "choose", "preference_of", "reader_of"},
    "held_mail": {
        "authors_of",
        "delete",
        "delete_all",
        "discard",
        "explaining_absence",
        "read",
        "recipient_to_settle",
        "search",
    },
    "history": {"filed_as_spam"},
    "lessons": {"teach"},
    "letter": {"html_parts", "show"},
    "outlook": {"of_entry", "of_message"},
    "release": {"release"},
    "senders": {"add_author", "add_entry", "doubt_about", "listed_entries", "remove_entry"},
}


def every_service():
    for found in pkgutil.walk_packages(services.__path__, "mailguard.services."):
        for name, function in inspect.getmembers(importlib.import_module(found.name), inspect.isfunction):
            is_public = function.__module__ == found.name and not name.startswith("_")
            if is_public and "actor" in inspect.signature(function).parameters:
                yield found.name.removeprefix("mailguard.services."), name, function


@pytest.fixture(scope="module")
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def site(tmp_path, sink):
    sink.reset()
    site = Site(
        tmp_path,
        server={"relay": f"127.0.0.1:{sink.port}", "local_domains": ["example.test"]},
        people={"aliases": {BOSS: ANN}},
        self_service={"url": "https://filter.example.test"},
    )
    site.ann, site.bob, site.admin = User(site.config, ANN), User(site.config, BOB), admin(site.config)
    return site


def held(actor, text=""):
    return {found.id: found.recipients for found in held_mail.search(actor, HeldQuery(text)).messages}


def entries(actor):
    return {(entry.person, entry.sender) for entry in senders.listed_entries(actor)}


def test_every_other_service_refuses_a_user(site):
    closed = [
        service for module, name, service in every_service() if name not in OPEN_TO_USERS.get(module, ())
    ]
    assert {history.search, lessons.take_back, links.link_for} < set(closed)
    for service in closed:
        with pytest.raises(NotAllowedError):
            service(site.ann)


@pytest.mark.parametrize("address", ["", " ", "example.test", "@example.test", " @example.test"])
def test_a_user_is_never_everybody_or_a_domain(site, address):
    with pytest.raises(BadUserError):
        User(site.config, address)


def test_held_mail_of_another_is_as_if_it_were_not_there(site, sink):
    shared, his = hold(site.state, BOSS, BOB), hold(site.state, BOB)
    assert held(site.ann) == {shared: [BOSS]} and held(site.ann, BOB) == {}
    assert held_mail.read(site.ann, shared)[0].recipients == [BOSS]
    for service in (
        held_mail.read,
        held_mail.authors_of,
        letter.show,
        letter.html_parts,
        held_mail.delete,
        held_mail.discard,
        release,
    ):
        with pytest.raises(NotFoundError):
            service(site.ann, his)
    with pytest.raises(NotFoundError):
        list(held_mail.delete_all(site.ann, [shared, his]))
    assert held(site.admin) == {shared: [BOSS, BOB], his: [BOB]} and not sink.messages


def test_a_user_is_not_shown_who_got_a_blind_copy(site):
    mail_id = hold(site.state, ANN, BOB, subject=f"Hello\r\nBcc: {BOB}")
    assert ("Bcc", BOB) in letter.show(site.admin, mail_id)[1].fields
    assert [name for name, _ in letter.show(site.ann, mail_id)[1].fields] == ["From"]


def test_only_an_administrator_hears_what_became_of_a_message(site):
    [delivered] = site.record(message(), recipients=(BOB,))
    for service in (held_mail.read, letter.show, letter.html_parts, held_mail.delete, release):
        with pytest.raises(NotFoundError, match=r"it was delivered$"):
            service(site.admin, delivered)
        with pytest.raises(NotFoundError, match=r"is in the quarantine$"):
            service(site.ann, delivered)


@pytest.mark.parametrize("other", [BOB, "@example.test", "example.test", f"{ANN} <{BOB}>"])
def test_naming_somebody_else_is_refused(site, sink, other):
    shared, [filed] = hold(site.state, ANN, BOB), site.record(message(GTUBE), recipients=(ANN, BOB))
    senders.add_entry(site.bob, "block", PEST)
    for attempt in (
        lambda: held_mail.search(site.ann, HeldQuery(recipient=other)),
        lambda: held_mail.delete(site.ann, shared, other),
        lambda: held_mail.discard(site.ann, shared, other),
        lambda: list(held_mail.delete_all(site.ann, [shared], other)),
        lambda: release(site.ann, shared, other),
        lambda: history.filed_as_spam(site.ann, other),
        lambda: lessons.teach(site.ann, [filed], "ham", other),
        lambda: senders.listed_entries(site.ann, other),
        lambda: senders.add_entry(site.ann, "block", "more.example", other),
        lambda: senders.add_author(site.ann, "block", ["kim@more.example"], other),
        lambda: senders.remove_entry(site.ann, PEST, other),
        lambda: choices.preference_of(site.ann, other),
        lambda: choices.choose(site.ann, other, "none"),
    ):
        with pytest.raises((NotAllowedError, BadUserError, senders.BadEntryError)):
            attempt()
    assert held(site.admin) == {shared: [ANN, BOB]} and not sink.messages
    assert entries(site.admin) == {(BOB, PEST)} and not choices.all_preferences(site.admin)
    assert not history.explain(site.admin, filed)[0].lessons


def test_a_user_settles_only_their_own_copy_and_teaches_only_themselves(site, sink):
    wanted, unwanted = hold(site.state, BOSS, BOB), hold(site.state, ANN, BOB)
    assert release(site.ann, wanted).recipients == [BOSS]
    held_mail.delete(site.ann, unwanted)
    assert held(site.admin) == {wanted: [BOB], unwanted: [BOB]}
    assert [copy.rcpts for copy in sink.messages] == [[f"RCPT TO:<{BOSS}>".encode()]]
    assert [site.counts(layer)[1] for layer in (f"user:{ANN}", f"user:{BOB}", "")] == [1, 0, 0]


def test_what_a_user_deleted_is_released_to_them_only_by_name(site, sink):
    held_mail.discard(site.ann, mail_id := hold(site.state, ANN, BOB))
    assert release(site.admin, mail_id).recipients == [BOB]
    for everybody in ("", "@example.test"):
        with pytest.raises(NotDeliveredError, match="deleted it"):
            release(site.admin, mail_id, everybody)
    assert release(site.admin, mail_id, ANN).recipients == [ANN] and len(sink.messages) == 2


@pytest.mark.parametrize("rule", ["virus", "too-large", "rule:programs"])
def test_what_a_scan_or_a_rule_held_is_the_administrators(site, sink, rule):
    mail_id = hold(site.state, ANN, rule=rule)
    for service in (held_mail.read, letter.show, letter.html_parts, held_mail.delete, release):
        with pytest.raises(NotAllowedError):
            service(site.ann, mail_id)
    assert held(site.ann) == {mail_id: [ANN]} and not sink.messages


def test_a_user_teaches_only_what_was_filed_for_them(site):
    hers, his = (site.record(message(f"{GTUBE} {to}"), recipients=(to,))[0] for to in (BOSS, BOB))
    assert [filed.id for filed in history.filed_as_spam(site.ann)] == [hers]
    with pytest.raises(NotFoundError):
        lessons.teach(site.ann, [hers, his], "ham")
    assert lessons.teach(site.ann, [hers], "ham").new == 1
    [lesson] = history.explain(site.admin, hers)[0].lessons
    assert (lesson.user, lesson.teacher) == (ANN, "own-page")
    assert not history.explain(site.admin, his)[0].lessons


def test_entries_of_the_site_and_of_others_are_out_of_reach(site):
    for actor in (site.admin, site.bob):
        senders.add_entry(actor, "block", PEST)
    assert entries(site.ann) == set()
    with pytest.raises(senders.BadEntryError, match="no such entry"):
        senders.remove_entry(site.ann, PEST)
    senders.add_author(site.ann, "block", [PEST])
    assert entries(site.ann) == {(ANN, PEST)}
    senders.remove_entry(site.ann, PEST)
    assert entries(site.admin) == {("", PEST), (BOB, PEST)}


def test_choices_are_each_persons_own(site):
    choices.choose(site.bob, filtering="none")
    choices.choose(User(site.config, BOSS), wants_digest=False)
    assert choices.all_preferences(site.ann) == {ANN: Preference(wants_digest=False)}
    assert choices.preference_of(site.bob) == choices.preference_of(site.admin, BOB) == Preference("none")
