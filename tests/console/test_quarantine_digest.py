import email
import email.policy
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from mailguard.console import quarantine_digest
from mailguard.core.errors import MailguardError
from mailguard.delivery.mailings import DAY_SECONDS, Round
from mailguard.delivery.notices import NoticeError
from mailguard.services import held_mail
from mailguard.services.actor import User
from mailguard.services.audience import digest_address
from mailguard.services.choices import choose
from mailguard.services.links import revoke_links, visitor_of
from mailguard.services.senders import add_entry
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.sink import HANG_UP, Sink
from tests.support.site import Site
from tests.support.stores import only_sqlite

ANN, BOB = "ann@example.test", "bob@example.test"
URL = "https://filter.example.test"
ALIASES = {"sales@example.test": ANN, "cy@example.test": "cy@far.example", "di@example.test": "di"}
JARGON = re.compile(r"\b(ham|lessons?|presumed|sites?|layers?)\b", re.IGNORECASE)
NOW = int(time.time())


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


def settings(sink, **more):
    server = {"relay": f"127.0.0.1:{sink.port}", "local_domains": ["example.test"]}
    return {"server": server, "people": {"aliases": ALIASES}, "self_service": {"url": URL}, **more}


@pytest.fixture
def site(new_site, tmp_path, sink):
    return new_site(tmp_path, **settings(sink))


def send(site, day=0):
    return quarantine_digest.send_round(
        site.config, Round(int(NOW + day * DAY_SECONDS), DAY_SECONDS), time.time() + 1
    )


def body(received, kind="plain"):
    return email.message_from_bytes(received.data, policy=email.policy.default).get_body([kind]).get_content()


def by_recipient(sink):
    return {re.search("<(.*)>", one.rcpts[0].decode())[1]: one for one in sink.messages}


def test_each_person_hears_once_of_their_own_mail_least_spam_like_first(site, sink):
    hold(site.state, "sales@example.test", subject="Likely good")
    hold(site.state, BOB, "out@far.example", "Ann+shop@example.test", subject="Likely spam")
    hold(site.state, ANN, subject="Infected", rule="virus")
    assert send(site) == len(sink.messages) == 2
    ann, bob = (by_recipient(sink)[name] for name in (ANN, BOB))
    assert re.findall("Likely good|Likely spam|Infected", body(ann)) == [
        "Likely good",
        "Likely spam",
        "Infected",
    ]
    assert body(ann).count("Only your mail administrator") == 1 and ann.mail.startswith(b"MAIL FROM:<>")
    assert not re.search("ann|far.example|Likely good", re.sub(f"{URL}\\S+", "", body(bob)))
    assert visitor_of(site.config, re.search(f"{URL}/my/(.*?)/", body(bob))[1]).user.person == BOB
    assert site.judge(ann.data, ANN).rule == "notice"

    hold(site.state, ANN, subject="Later")
    assert (send(site), send(site, 1 / 3), send(site, 1), send(site, 2)) == (0, 0, 1, 0)
    assert "Later" in body(sink.messages[-1]) and "Likely" not in body(sink.messages[-1])


def test_hosts_that_start_at_once_send_one_digest(site, sink):
    hold(site.state, *[f"user{number}@example.test" for number in range(8)])
    with ThreadPoolExecutor(4) as hosts:
        assert sum(hosts.map(send, [site] * 4)) == len(sink.messages) == len(by_recipient(sink)) == 8


@only_sqlite
@pytest.mark.parametrize(
    ("script", "is_tried_again"),
    [({"greeting": HANG_UP}, True), ({"RCPT": b"450 4.2.0 Later"}, True), ({".": HANG_UP}, False)],
)
def test_a_failure_neither_doubles_a_digest_nor_leaves_mail_untold(site, sink, script, is_tried_again):
    hold(site.state, ANN)
    sink.script = script
    with pytest.raises(NoticeError):
        send(site)
    sink.script = {}
    assert (send(site), send(site, 1)) == ((1, 0) if is_tried_again else (0, 1))


@only_sqlite
def test_a_made_up_recipient_holds_up_nobody_and_a_stopped_digest_is_not_sent(site, sink):
    hold(site.state, "nobody@example.test", ANN, BOB)
    choose(admin(site.config), BOB, wants_digest=False)
    sink.script = {"RCPT": lambda line: b"550 5.1.1 Unknown" if b"nobody" in line else None}
    assert (send(site), send(site), list(by_recipient(sink))) == (1, 0, [ANN])
    assert sum(b"nobody" in command for command in sink.commands) == 1


@only_sqlite
def test_mail_held_since_the_hour_waits_and_what_does_not_fit_comes_later(site, sink, monkeypatch):
    monkeypatch.setattr(quarantine_digest, "MOST_LISTED", 2)
    for number in range(3):
        hold(site.state, ANN, subject=f"Offer {number}")
    assert quarantine_digest.send_round(site.config, Round(NOW - 60, DAY_SECONDS), NOW - 60) == 0
    assert (send(site), send(site, 1), send(site, 2)) == (1, 1, 0)
    assert "1 more" in body(sink.messages[0])
    assert sorted(re.findall(r"Offer (\d)", "".join(map(body, sink.messages)))) == ["0", "1", "2"]


def test_with_no_public_page_it_says_whom_to_ask_and_links_nowhere(tmp_path, sink):
    site = Site(tmp_path, **settings(sink, self_service={}))
    mail_id = hold(site.state, ANN, subject="<a href=x>Go</a> https://far.example www.far.example")
    send(site)
    text, html = body(sink.messages[0]), body(sink.messages[0], "html")
    assert "ask postmaster@example.test" in text and mail_id in text and mail_id in html
    assert "<a" not in html and not re.search(r"://|www\.", text + html)


@only_sqlite
def test_each_entry_leads_to_its_message_and_nothing_leads_elsewhere(site, sink):
    subjects = ("Sign in at bank.example today", "See bücher.рф or 192.0.2.7", "Version 1.5. Out now")
    ids = [hold(site.state, ANN, subject=subject) for subject in subjects]
    send(site)
    text, html = body(sink.messages[0]), body(sink.messages[0], "html")
    for part in (text, html):
        assert sorted(re.findall(rf"{URL}/my/[^/]+/held/(\w+)", part)) == sorted(ids)
        assert not re.search(r"bank\.example|bücher\.рф|192\.0\.2\.7|example\.org", part)
        assert "Version 1.5. Out now" in part and "your spam filter" in part and not JARGON.search(part)
    assert all(link.startswith(f"{URL}/my/") for link in re.findall('href="(.*?)"', html))
    assert not re.search(r"src=|url\(|<link|@import", html)


@pytest.mark.parametrize(
    ("sites", "tenants", "shown"),
    [
        ("", "", "example.test"),
        ("Harbour Trust", "", "Harbour Trust"),
        ("Harbour Trust", "Bücher & Söhne", "Bücher & Söhne"),
        ("", 'Ink, Paper & "Quill" <Holdings> of the Northern Isles Ltd.', "Ink Paper & Quill Holdings"),
    ],
)
def test_it_comes_in_the_organisations_name(tmp_path, sink, sites, tenants, shown):
    named = {"tenants": {"north": {"domains": ["example.test"], "organisation": tenants}}}
    site = Site(tmp_path, **settings(sink, self_service={"organisation": sites}, **named))
    hold(site.state, ANN)
    send(site)
    [author] = email.message_from_bytes(sink.messages[0].data, policy=email.policy.default)["From"].addresses
    assert author.addr_spec == "postmaster@example.test"
    assert author.display_name.startswith(shown) and author.display_name.endswith(" spam filter")
    assert f"your spam filter at {tenants or shown}" in body(sink.messages[0])


def test_what_the_readers_own_network_block_caught_is_not_listed(site, sink):
    add_entry(User(site.config, ANN), "block", "2001:db8::/48")
    for subject, client in {
        "Hers": "IPv6:2001:db8::1",
        "Other": "192.0.2.1",
        "Lost": "[UNAVAILABLE]",
    }.items():
        hold(site.state, ANN, subject=subject, rule="deny-network", client=client)
    assert send(site) == 1
    assert sorted(re.findall("Hers|Other|Lost", body(sink.messages[0]))) == ["Lost", "Other"]


def test_a_scam_is_listed_with_a_warning(site, sink):
    hold(site.state, ANN, rule="deception")
    hold(site.state, BOB)
    assert send(site) == 2
    assert ["signs of a scam" in body(by_recipient(sink)[to]) for to in (ANN, BOB)] == [True, False]


def test_what_the_reader_blocked_or_deleted_is_not_listed(site, sink):
    ann = User(site.config, ANN)
    add_entry(ann, "block", "pest.example")
    hold(site.state, ANN, BOB, subject="Pestering", author="Pest <a@pest.example>")
    held_mail.discard(ann, unwanted := hold(site.state, ANN, BOB, subject="Unwanted"))
    assert send(site) == 1 and all(word in body(by_recipient(sink)[BOB]) for word in ("Pester", "Unwanted"))
    held_mail.discard(ann, unwanted, undo=True)
    assert send(site) == 1 and re.findall("Pester|Unwanted", body(by_recipient(sink)[ANN])) == ["Unwanted"]


@pytest.mark.parametrize(
    ("recipient", "address"),
    [
        ("Ann+shop@EXAMPLE.test", ANN),
        ("sales@example.test", ANN),
        ("cy@example.test", "cy@example.test"),
        ("di@example.test", "di@example.test"),
        ("o'neil@example.test", "o'neil@example.test"),
        ("out@far.example", ""),
        ("out@sub.example.test", ""),
        ("out%far.example@example.test", ""),
        ("far.example!out@example.test", ""),
        ('"out@far.example"@example.test', ""),
        ('"x<ann"@example.test', ""),
        ("example.test", ""),
        ("@example.test", ""),
        ("list+x@example.test", ""),
        ("trap@example.test", ""),
    ],
)
def test_who_is_written_to(tmp_path, recipient, address):
    config = Site(
        tmp_path,
        server={"local_domains": ["example.test"]},
        people={"aliases": ALIASES},
        learning={"traps": ["trap@example.test"]},
        self_service={"shared_addresses": ["list@example.test"]},
    ).config
    assert digest_address(config, recipient) == digest_address(config, recipient, True) == address


def test_without_local_domains_nothing_is_guessed(tmp_path):
    site = Site(tmp_path)
    assert (digest_address(site.config, ANN), digest_address(site.config, ANN, True)) == ("", ANN)
    assert digest_address(site.configure(server={"relay": "lmtp:127.0.0.1:24"}).config, ANN) == ANN
    config = site.configure(protect={"domains": ["example.test"]}).config
    assert (digest_address(config, ANN), digest_address(config, "out@far.example")) == (ANN, "")


@only_sqlite
def test_a_link_ends_when_it_is_revoked_or_its_address_changes_hands(site, sink):
    hold(site.state, ANN, BOB)
    send(site)
    ann, bob = (re.search("/my/(.*?)/", body(by_recipient(sink)[name]))[1] for name in (ANN, BOB))
    assert revoke_links(admin(site.config), ANN) == 1
    assert not visitor_of(site.config, ann).is_valid and visitor_of(site.config, bob).is_valid
    assert not visitor_of(site.configure(people={"aliases": {BOB: "eve@example.test"}}).config, bob)


def test_mail_must_be_held_until_its_digest(tmp_path):
    with pytest.raises(MailguardError, match="deleted untold"):
        Site(tmp_path, self_service={"digest": "weekly"}, quarantine={"days": 7})


@pytest.mark.parametrize("weekday", [None, *range(7)])
def test_the_latest_round_has_begun_and_not_ended(weekday):
    for hour in range(24):
        due = Round.latest(hour, weekday)
        start = datetime.fromtimestamp(due.start)
        assert 0 <= time.time() - due.start < due.seconds + 3600 and weekday in (None, start.weekday())
        assert start.hour in (hour, hour + 1)  # Summer time skips an hour.
