"""A command, the console, the API and a user's page ask the same services, and so do the same."""

import os

import pytest

from mailguard.config import load_config
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.services import held_mail, history, links, senders
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.sink import Sink
from tests.support.site import Site

BOB, URL = "bob@example.test", "https://filter.example.test"


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    site, settings = Site(tmp_path_factory.mktemp("site")), {"self_service": {"url": URL}}
    with (
        Sink() as sink,
        WebDaemon(site.file.parent, config=settings, state_dir=site.state, relay=sink.port) as web,
    ):
        web.site, web.sink, (web.cookie, web.csrf) = site, sink, web.sign_in()
        web.admin = admin(load_config(web.config_file, {"state_dir": str(site.state)}))
        yield web


@pytest.fixture
def user():
    return f"user{os.urandom(4).hex()}@example.test"


def on_console(web, path, **fields):
    assert web.submit(path, web.cookie, csrf=web.csrf, **fields).status == 303


def on_own_page(web, user, path, **fields):
    assert web.submit(links.link_for(web.admin, user).removeprefix(URL) + path, **fields).status == 303


@pytest.mark.parametrize("way", ["command", "console", "api", "own-page"])
@pytest.mark.parametrize("operation", ["release", "delete"])
def test_settling_for_one_recipient(web, user, way, operation):
    web.sink.reset()
    mail_id = hold(web.state_dir, user, BOB)
    match way, operation:
        case "command", _:
            web.run("quarantine", operation, mail_id, "--recipient", user)
        case "console", _:
            on_console(web, f"/quarantine/{mail_id}/{operation}", **{"for": user})
        case "api", "release":
            web.api(f"/quarantine/{mail_id}/release?recipient={user}", "POST")
        case "api", "delete":
            web.api(f"/quarantine/{mail_id}?recipient={user}", "DELETE")
        case _:
            on_own_page(web, user, f"held/{mail_id}/{operation}")
    [held] = held_mail.search(web.admin, HeldQuery(mail_id)).messages
    undoable = [(user, True)] if (way, operation) == ("own-page", "delete") else []
    assert [(own.recipient, own.discarded) for own in held.holds] == [*undoable, (BOB, False)]
    delivered = [[f"RCPT TO:<{user}>".encode()]] if operation == "release" else []
    assert [copy.rcpts for copy in web.sink.messages] == delivered


@pytest.mark.parametrize("way", ["command", "console", "api", "own-page"])
def test_teaching_for_one_person(web, user, way):
    [mail_id] = web.site.record(message(f"{GTUBE} {user}"), recipients=(user, BOB))
    match way:
        case "command":
            web.run("train", "--id", mail_id, "--as", "ham", "--user", user)
        case "console":
            on_console(web, f"/messages/{mail_id}/teach", label="ham", user=user)
        case "api":
            web.api(f"/verdicts/{mail_id}/learn?label=ham&user={user}", "POST")
        case _:
            on_own_page(web, user, f"spam/{mail_id}")
    [lesson] = history.explain(web.admin, mail_id)[0].lessons
    assert (lesson.user, lesson.label, lesson.teacher) == (user, "ham", way)


@pytest.mark.parametrize("way", ["command", "console", "own-page"])
def test_blocking_for_one_person(web, user, way):
    typed = "Pest <PEST@example.org>"
    match way:
        case "command":
            web.run("senders", "block", typed, "--user", user)
        case "console":
            on_console(web, "/senders", operation="block", sender=typed, user=user)
        case _:
            on_own_page(web, user, "senders", action="block", sender=typed)
    [entry] = senders.listed_entries(web.admin, user)
    assert (entry.person, entry.sender, entry.action) == (user, "pest@example.org", "block")
