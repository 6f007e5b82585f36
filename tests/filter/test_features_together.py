"""Where outgoing mail, rules, the quarantine and users' own choices meet."""

import asyncio
import contextlib

import pytest

from mailguard.delivery.reply import one_for_all
from mailguard.delivery.transaction import Address
from mailguard.filter.acting import carry_out
from mailguard.filter.gateway import Gateway, Mail, Setup
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.services.choices import choose
from mailguard.services.release import release
from mailguard.services.senders import BadEntryError, add_entry
from mailguard.store.throttle.accounts import stopped_accounts
from tests.support.actors import admin
from tests.support.envelopes import envelope_of
from tests.support.mail import GTUBE, message, sample
from tests.support.sink import Sink
from tests.support.site import Site

ANN, BOB, OUTSIDER = "ann@example.test", "bob@example.test", "kim@far.example"
SECRET = message(subject="Secret")
HOLD_SECRETS = {"name": "secrets", "subject": "Secret", "action": "quarantine"}


@pytest.fixture
def site(tmp_path):
    with Sink() as sink:
        site = Site(tmp_path)
        site.sink, site.server = sink, {"relay": f"127.0.0.1:{sink.port}"}
        yield site.configure(server=site.server, rules=[HOLD_SECRETS])


def through_proxy(site, raw, *recipients, login=""):
    """The one reply that its client hears."""

    async def send():
        with contextlib.closing(Gateway(Setup(site.config))) as gateway:
            transaction = gateway.setup.destination.transaction(Address(BOB), {}, one_reply=True)
            await transaction.begin(list(map(Address, recipients)))
            result = await gateway.judge(
                mail := Mail(envelope_of("smtp", login=login, recipients=recipients), raw)
            )
            decisions = list(map(result.for_recipient, recipients))
            return str(one_for_all(await carry_out(gateway, mail, decisions, transaction, b"")))

    return asyncio.run(send())


def released(site, *recipients, login=""):
    assert "Quarantined" in through_proxy(site, SECRET, *recipients, login=login)
    quarantine = Quarantine(site.config)
    release(admin(site.config), *quarantine.ids(HeldQuery()))
    [copy] = site.sink.messages
    return copy.data


def test_released_outgoing_mail_is_unmarked_and_its_pass_is_no_use_to_an_outsider(site):
    raw = released(site, OUTSIDER, "lee@far.example", login="bob")
    assert raw.startswith(b"X-Mailguard-Release: ") and raw.partition(b"\r\n")[2] == SECRET
    assert site.judge(raw, OUTSIDER).rule == "released"
    assert site.judge(raw, ANN).rule == site.judge(raw, OUTSIDER, ANN).rule == "rule:secrets"
    assert site.judge(raw).rule == "rule:secrets"


def test_a_login_cannot_send_mail_on_under_its_pass(site):
    raw = released(site, ANN)
    assert site.judge(raw, ANN).rule == "released"
    assert site.judge(raw, OUTSIDER, login="ann").rule == "rule:secrets"


def test_mail_that_cannot_be_held_for_one_is_not_delivered_to_the_rest_at_every_try(site):
    site.configure(server=site.server, rules=[HOLD_SECRETS | {"recipient": BOB}])
    site.state.mkdir(exist_ok=True)
    (folder := site.state / "quarantine").touch()
    assert through_proxy(site, SECRET, ANN, BOB).startswith("451")
    folder.unlink()
    assert through_proxy(site, SECRET, ANN, BOB).startswith("250")
    assert [copy.rcpts for copy in site.sink.messages] == [[f"RCPT TO:<{ANN}>".encode()]]


@pytest.mark.parametrize("taste", ["block", "lessons", "stricter"])
def test_one_recipients_taste_suspends_no_colleague(site, monkeypatch, taste):
    raw = sample("ham", 500)
    settings = {"server": site.server, "outbound": {"suspend_after_spam": 1}}
    # Its thread would outlive the next hop.
    monkeypatch.setattr("mailguard.filter.outgoing.tell_postmaster", lambda _: None)
    site.configure(**settings).trained()
    if taste == "block":
        add_entry(admin(site.config), "block", "sender@example.org", ANN)
    elif taste == "lessons":
        site.configure(**settings, store={"agreement": False})
        site.teach(("spam", raw), *[("spam", sample("ham", n)) for n in range(100, 200)], user=ANN)
    else:
        score = site.judge(raw).score
        site.configure(**settings, filter={"spam_above": 1.1 * score, "ham_below": score / 10})
        choose(admin(site.config), ANN, "stricter", True)
    assert site.judge(raw, ANN).verdict == "spam" != site.judge(raw, BOB).verdict
    through_proxy(site, raw, ANN, login="bob")
    assert not stopped_accounts(site.config)
    through_proxy(site, message(GTUBE), ANN, login="bob")
    assert [account.login for account in stopped_accounts(site.config)] == ["bob"]


@pytest.mark.parametrize("entry", ["sender@example.org", "example.org", "0.0.0.0/0"])
def test_a_users_entry_does_not_lift_the_sites_deny_list(tmp_path, entry):
    people = {"authentication_servers": ["mx.example.test"]}
    site = Site(tmp_path, people=people)
    add_entry(admin(site.config), "allow", entry, ANN)
    raw = message(headers="Authentication-Results: mx.example.test; dkim=pass header.d=example.org\n")
    assert site.judge(raw, ANN, client="192.0.2.1").rule.startswith("allow-")
    site.configure(people=people | {"deny": ["example.org"]})
    assert site.judge(raw, ANN, client="192.0.2.1").rule == "deny-domain"


def test_a_user_is_told_that_the_site_blocks_whom_they_would_allow(tmp_path):
    config = Site(tmp_path, people={"deny": ["example.org"], "allow": ["kim@example.org"]}).config
    add_entry(admin(config), "block", "pest@far.example")
    for sender in ("lee@example.org", "shop.example.org", "pest@far.example"):
        with pytest.raises(BadEntryError, match="blocked for the whole site"):
            add_entry(admin(config), "allow", sender, ANN)
    for sender in ("kim@example.org", "far.example", "192.0.2.0/24"):
        assert add_entry(admin(config), "allow", sender, ANN).sender == sender
