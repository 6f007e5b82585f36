"""What the daemon has seen of its outages, and the mail that it turned away meanwhile."""

import html
from datetime import date

from mailguard.core.part_states import note_part, publish_parts, state_of
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port, wait_until
from tests.support.sink import Sink
from tests.support.smtp import Client, send

CONFIG = {"filter": {"quarantine_above": 0.99}}


def state(web, part):
    return next(found["state"] for found in web.api("/parts").json if found["part"] == part)


def page(web, path):
    return html.unescape(web.request(path, Cookie=web.sign_in()[0]).text)


def test_an_outage_shows_everywhere_until_it_is_over(tmp_path):
    with WebDaemon(tmp_path, relay=(port := free_port())) as web:
        assert (state(web, "next-hop"), state(web, "scanner")) == ("unused", "off")
        for _ in range(2):
            assert send(web.port, message()).startswith("451")
        wait_until(lambda: state(web, "next-hop") == "failing" and len(web.api("/verdicts").json) == 2)
        for text in (page(web, "/"), page(web, "/report"), web.run("report").stdout.decode()):
            assert "The next hop is not taking mail" in text and "not taken since: 1 message" in text
        assert "cannot be reached" in page(web, "/history?sender=sender@example.org&status=deferred")
        assert page(web, f"/messages/{web.api('/verdicts').json[0]['id']}").count("cannot be reached")
        with Sink(port):
            web.take(message())
        wait_until(lambda: state(web, "next-hop") == "working")
        assert "All is well" in page(web, "/") and web.api("/report").json["figures"]["messages"] == 1

        web.reload("filter: {colour: red}")
        for path in ("/", "/rules", "/report"):
            assert "last reload failed" in (text := page(web, path)) and "colour" in text
        web.reload({"checks": {"clamav": f"127.0.0.1:{free_port()}"}})
        assert state(web, "reload") == "working" and "last reload failed" not in page(web, "/rules")
        with Sink(port):
            assert send(web.port, message()).startswith("4")
        wait_until(lambda: state(web, "scanner") == "failing")


def test_a_dead_resolver_is_seen(tmp_path):
    config = {"dns": {"servers": [f"127.0.0.1:{free_port()}"]}, "checks": {"authentication": True}}
    with WebDaemon(tmp_path, config=config) as web, Client(web.port) as client:
        for number in range(10):
            client.ask("XFORWARD ADDR=8.8.4.4 HELO=mx.example.org")
            client.begin(f"a@number{number}.example.org")
            client.ask(message().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b".")
        wait_until(lambda: state(web, "resolver") == "failing")


def test_refused_recipients_are_in_the_history_and_a_flood_of_them_is_not(tmp_path):
    config = {"server": {"local_domains": ["example.test"], "trusted_networks": ["192.0.2.0/24"]}}
    with WebDaemon(tmp_path, config=config) as web, Client(web.port) as client:
        client.ask("MAIL FROM:<stranger@example.org>")
        for number in range(400):
            assert client.ask(f"RCPT TO:<number{number}@elsewhere.example>").startswith("554")
        web.take(message())
        [first] = web.api("/verdicts?recipient=number0@").json
        assert (first["status"], first["rule"]) == ("refused", "turned-away") and "Relay" in first["reply"]
        assert 50 <= len(web.api("/verdicts?limit=1000").json) < 400


def test_an_outage_keeps_its_beginning(tmp_path):
    seen = []
    for fault in ("refused", "timed out", ""):
        note_part("next-hop", fault)
        publish_parts(tmp_path)
        seen.append(state_of(tmp_path, "next-hop"))
    assert seen[0].since == seen[1].since < seen[2].since and seen[1].fault == "timed out"


def test_signing_in_leads_to_the_page_that_was_asked_for(web):
    for asked, reached in (("/history?q=a+b", "/history?q=a+b"), ("//evil.example/history", "/")):
        cookie = web.request(asked).headers.get("Set-Cookie", "").partition(";")[0]
        assert web.submit("/sign-in", cookie, secret=web.secret).headers["Location"] == reached


def test_judging_in_bulk_says_what_is_still_held_and_a_bad_date_is_refused(web):
    cookie, csrf = web.sign_in()
    done = web.submit("/history/selected?q=x", cookie, csrf=csrf, label="ham", id=web.take(message(GTUBE)))
    text = web.request(done.headers["Location"], Cookie=done.headers["Set-Cookie"].partition(";")[0]).text
    assert "Learned 1 message as not spam" in text and "Still held" in text
    today = date.today().isoformat()
    assert len(web.api(f"/verdicts?since={today}&until={today}").json) == 1
    assert web.api("/verdicts?until=0001-01-01").json == [] and web.api("/verdicts?since=soon").status == 400
