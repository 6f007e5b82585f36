"""Greylisting and the limits on outgoing mail, through a real Postfix on the lines that `setup` prints."""

import contextlib
import itertools
import json

import pytest

from mailguard.core.statedir import exclusive_lock
from tests.support.dns import DnsServer, txt
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message, sample, train_on_samples
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.smtp import READER, Client, verdict_of

STRANGER, NEIGHBOUR, FAR_AWAY = "192.0.2.7", "192.0.2.200", "198.51.100.7"
ZONE = {
    "pool.example": txt("v=spf1 ip4:192.0.2.0/24 ip4:198.51.100.0/24 -all"),
    "elsewhere.example": txt("v=spf1 ?all"),
}
LIMITS = {
    "greylist": {"enabled": True, "delay_seconds": 3600},
    "outbound": {"recipients_per_hour": 5, "suspend_after_spam": 2},
}
NO_WAIT = {"greylist": {"enabled": True, "delay_seconds": 0.001}}
_NUMBERS = itertools.count()


class Wired:
    """XCLIENT stands in for a SASL server, and for clients elsewhere on the Internet."""

    def __init__(self, stack, folder, mode, dns, **settings):
        self.mode, self.sink = mode, stack.enter_context(Sink())
        server = {"milter": f"127.0.0.1:{free_port()}", "relay": f"127.0.0.1:{free_port()}"}
        server["local_domains"] = ["example.test"]
        self._config = {"server": server, "dns": {"servers": [dns.address]}, **LIMITS, **settings}
        self._changes = {}
        self.daemon = WebDaemon(folder, relay=server["relay"], config=self._config, workers=2)
        main = "smtpd_authorized_xclient_hosts = 127.0.0.1\nrelay_domains = example.test, elsewhere.example\n"
        self.postfix = Postfix(self.sink.port, main=main)
        options = ["--config", self.daemon.config_file, "--listen", f"127.0.0.1:{self.daemon.port}"]
        paste_into(self.postfix, "--mode", mode, *options)
        stack.enter_context(self.daemon)
        stack.enter_context(self.postfix)

    def configure(self, changes):
        if changes != self._changes:
            self.daemon.reload(self._config | changes)
            self._changes = changes

    def send(self, raw=None, client=STRANGER, login="", sender=None, recipients=(READER,)):
        with Client(self.postfix.port) as smtp:
            assert smtp.ask(f"XCLIENT ADDR={client}" + f" LOGIN={login}" * bool(login)).startswith("220")
            smtp.ask("EHLO client.example.org")
            return smtp.send(raw or message(), sender or f"{fresh()}@elsewhere.example", recipients)

    def submit(self, login, raw=None, count=1):
        """Postfix's answer, or after the queue the one that it got."""
        recipients = [f"friend{number}@elsewhere.example" for number in range(count)]
        reply = self.send(raw, login=login, sender="ann@example.test", recipients=recipients)
        if self.mode != "after-queue":
            return reply

        def answers():
            lines = self.postfix.log.splitlines()
            return [line for line in lines if f" {reply.split()[-1]}: to=" in line]

        wait_until(answers, lambda: self.postfix.log)
        return "250" if "status=sent" in answers()[0] else answers()[0].partition(" said: ")[2]

    def stopped(self, login):
        accounts = map(json.loads, self.daemon.run("outbound", "list", "--json").stdout.splitlines())
        return [(one["state"], one["recipients"], one["spam"]) for one in accounts if one["login"] == login]

    def notices(self, login):
        return [got for got in self.sink.messages if f"The login {login} is suspended".encode() in got.data]

    def arrived(self, subject):
        def found():
            return [got.data for got in self.sink.messages if f"Subject: {subject}\r\n".encode() in got.data]

        wait_until(found, lambda: self.postfix.log)
        return found()[0]


def fresh():
    return f"user{next(_NUMBERS)}x"


@pytest.fixture(scope="module")
def dns():
    with DnsServer(ZONE) as server:
        yield server


@pytest.fixture(scope="module")
def sites(tmp_path_factory, dns):
    with contextlib.ExitStack() as stack:
        running = {}

        def site_in(mode):
            if mode not in running:
                running[mode] = Wired(stack, tmp_path_factory.mktemp("site"), mode, dns)
            running[mode].configure({})
            return running[mode]

        yield site_in


before_the_queue = pytest.mark.parametrize("mode", ["milter", "before-queue"])
in_each_mode = pytest.mark.parametrize("mode", ["milter", "before-queue", "after-queue"])


@before_the_queue
def test_a_stranger_is_deferred_until_it_retries_late_enough_and_from_nearby(sites, mode):
    site, sender, pooled = sites(mode), f"{fresh()}@elsewhere.example", f"{fresh()}@pool.example"
    for one in (sender, sender, pooled):
        assert site.send(sender=one).startswith("451 4.7.1 Greylisted")
    site.configure(NO_WAIT)
    assert site.send(sender=sender, client=FAR_AWAY).startswith("451")
    assert site.send(sender=sender, recipients=["other@example.test"]).startswith("451")
    assert site.send(sender=pooled, client="203.0.113.7").startswith("451")
    assert site.send(sender=pooled, client=FAR_AWAY).startswith("250")
    assert site.send(message(subject=sender), sender=sender, client=NEIGHBOUR).startswith("250")
    assert verdict_of(site.arrived(sender)) == "untrained"
    site.configure({})
    assert site.send(sender=sender).startswith("250")


@before_the_queue
def test_greylisting_sets_off_no_alert_but_a_stopped_login_does(sites, mode):
    def counts():
        lines = site.daemon.request("/metrics").text.splitlines()
        return [
            sum(float(line.split()[-1]) for line in lines if f'status="{status}"' in line)
            for status in ("greylisted", "deferred")
        ]

    site = sites(mode)
    greylisted, deferred = counts()
    assert site.send().startswith("451 4.7.1 Greylisted")
    wait_until(lambda: counts() == [greylisted + 1, deferred])
    assert site.submit(fresh(), count=6).startswith("451")
    wait_until(lambda: counts() == [greylisted + 1, deferred + 1])


@before_the_queue
def test_who_is_never_greylisted(sites, mode):
    site = sites(mode)
    authenticated = message().replace(b"sender@example.org", b"news@pool.example")
    assert site.send(authenticated, sender="news@pool.example").startswith("250")
    assert site.send(login=fresh()).startswith("250")
    assert site.send(client="127.0.0.1").startswith("250")
    assert site.send(client="10.1.2.3").startswith("250")


def test_nothing_is_greylisted_after_the_queue(sites):
    site, subject = sites("after-queue"), fresh()
    assert site.send(message(subject=subject)).startswith("250")
    assert verdict_of(site.arrived(subject)) == "untrained"


@in_each_mode
def test_outgoing_mail_is_unmarked_and_found_by_its_login(sites, mode):
    site, login = sites(mode), fresh()
    site.configure({"filter": {"subject_tag": "[SPAM]"}})
    for body, subject in ((GTUBE, "offer " + login[::-1]), ("Our secret.", "letter " + login[::-1])):
        assert site.submit(login, message(body, subject, "X-Spam-Flag: YES\n")).startswith("250")
        data = site.arrived(subject).lower()
        assert b"x-spam" not in data and b"x-mailguard" not in data

    def entries():
        return site.daemon.api(f"/verdicts?q={login}").json

    wait_until(lambda: len(entries()) == 2)
    letter, offer = sorted(entries(), key=lambda one: one["subject"])
    assert [(one["login"], one["verdict"]) for one in (letter, offer)] == [
        (login, "untrained"),
        (login, "spam"),
    ]
    page = site.daemon.request(f"/messages/{letter['id']}", Cookie=site.daemon.sign_in()[0]).text
    assert login in page and letter["subject"] in page and "What the filter read" not in page


@in_each_mode
def test_our_hosts_mail_leaves_unmarked_but_what_stays_or_is_forwarded_is_marked(sites, mode):
    site, outsider = sites(mode), "friend@elsewhere.example"
    fetched = f"Received: from a (a [{STRANGER}]) by mx.example.test with ESMTP\r\n".encode()
    for client, headers, recipient, is_marked in (
        ("127.0.0.1", b"", outsider, False),
        ("127.0.0.1", b"", READER, True),
        ("127.0.0.1", fetched, outsider, True),
        (STRANGER, b"", outsider, True),
    ):
        site.send(headers + message(GTUBE, subject := fresh()), client, recipients=[recipient])
        assert (b"X-Spam-Flag" in site.arrived(subject)) == is_marked


def test_outgoing_mail_is_recorded_with_nothing_configured(sites):
    site, login = sites("milter"), fresh()
    site.configure({"greylist": {}, "outbound": {}})
    assert site.submit(login, message(GTUBE, "Offer"), 6).startswith("250")
    wait_until(lambda: site.daemon.api(f"/verdicts?q={login}").json)
    [entry] = map(json.loads, site.daemon.run("history", "--json", login).stdout.splitlines())
    assert (entry["login"], entry["subject"], entry["verdict"]) == (login, "Offer", "none")
    site.daemon.run("forget", "--user", login, "--all")
    assert not site.daemon.api(f"/verdicts?q={login}").json


@pytest.mark.parametrize("mode", ["before-queue", "after-queue"])
def test_a_proxy_learns_of_sent_mail_and_a_stranger_cannot_claim_a_login(sites, mode):
    site, login, subject = sites(mode), fresh(), fresh()
    site.submit(login, message(headers=f"Message-ID: <{login}@example.test>\n"))
    answer = message(headers=f"In-Reply-To: <{login}@example.test>\n")
    wait_until(lambda: "reply" in site.daemon.api("/check", "POST", answer).text, lambda: site.daemon.log)
    claim = (
        f"Received: from a (a [{STRANGER}])\r\n\t(Authenticated sender: {login})\r\n"
        "\tby mx.example.test (Postfix) with ESMTPA id 1\r\n"
    )
    assert site.send(claim.encode() + message(GTUBE, subject)).startswith("250")
    assert verdict_of(site.arrived(subject)) == "spam"


@in_each_mode
def test_each_login_is_deferred_past_its_recipients(sites, mode):
    site, login = sites(mode), fresh()
    assert site.submit(login, count=3).startswith("250")
    assert site.submit(login.upper(), count=3).startswith("451 4.7.1 This would pass your account's limit")
    assert site.submit(login, count=2).startswith("250")
    assert site.submit(login).startswith("451")
    assert site.submit(fresh(), count=5).startswith("250")
    assert site.stopped(login) == [("limited", 5, 0)]


@in_each_mode
def test_a_login_that_sends_spam_is_suspended_until_it_is_resumed(sites, mode):
    site, login = sites(mode), fresh()
    for _ in range(2):
        assert site.submit(login, message(GTUBE)).startswith("250")
    for raw in (message(GTUBE), message()):
        assert site.submit(login, raw).startswith("451 4.7.1 Your account is suspended")
    assert site.submit(fresh()).startswith("250")
    wait_until(lambda: site.notices(login), lambda: site.daemon.log + site.postfix.log)
    assert site.stopped(login) == [("suspended", 2, 2)]
    site.daemon.run("outbound", "resume", login.upper())
    assert site.submit(login).startswith("250")
    [notice] = site.notices(login)
    assert notice.rcpts[0].startswith(b"RCPT TO:<postmaster@example.test>")


def test_the_console_shows_and_lifts_a_suspension(sites):
    site, login = sites("milter"), fresh() + "<i>x"
    for _ in range(2):
        site.submit(login, message(GTUBE))
    cookie, csrf = site.daemon.sign_in()
    page = site.daemon.request("/outbound", Cookie=cookie).text
    assert login.replace("<i>", "&lt;i&gt;") in page and "<i>" not in page and "suspended" in page
    for cookies, token in (("", csrf), (cookie, "wrong")):
        site.daemon.submit("/outbound/resume", cookies, csrf=token, login=login)
    assert site.submit(login).startswith("451")
    assert site.daemon.submit("/outbound/resume", cookie, csrf=csrf, login=login).status == 303
    assert site.submit(login).startswith("250")
    assert (
        b"neither suspended nor limited" in site.daemon.run("outbound", "resume", login, succeed=False).stderr
    )


def test_mail_that_is_not_taken_uses_up_no_limit(sites):
    site, login = sites("before-queue"), fresh()
    site.configure({"filter": {"reject_above": 0.99}})
    assert site.submit(login, message(GTUBE), 5).startswith("550")
    wait_until(lambda: site.submit(login, count=5).startswith("250"))
    assert "limit" in site.submit(login)


def test_a_trained_site_across_a_restart_and_with_its_store_stuck(tmp_path, dns):
    with contextlib.ExitStack() as stack:
        train_on_samples(tmp_path / "state", tmp_path)
        site = Wired(
            stack,
            tmp_path,
            "milter",
            dns,
            filter={"ham_below": 0.001, "spam_above": 0.999, "min_lessons": 10},
        )
        sender, thief, busy, doubtful = "new@elsewhere.example", fresh(), fresh(), message("zebra")
        assert site.send(sample("ham", 900)).startswith("250")
        assert site.send(doubtful, sender=sender).startswith("451")
        assert site.submit(busy, sample("ham", 901), 5).startswith("250")
        assert [site.submit(thief, sample("spam", 900 + n))[:3] for n in range(3)] == ["250", "250", "451"]
        wait_until(lambda: site.notices(thief))
        site.daemon.stop()
        site.daemon.write_config(site._config | NO_WAIT)
        site.daemon.__enter__()
        assert site.send(doubtful, sender=sender).startswith("250")
        assert "suspended" in site.submit(thief) and "limit" in site.submit(busy)
        with exclusive_lock(site.daemon.state_dir / "throttle.lock"):
            assert site.send(doubtful).startswith("250") and site.submit(thief).startswith("250")
        assert "mail passes without greylisting, outbound limits" in site.daemon.log
        assert len(site.notices(thief)) == 1


def test_hosts_share_postgresql_and_mail_passes_while_it_is_down(tmp_path, dns, postgres):
    store, thief = {"url": postgres.new_url()}, fresh()
    with contextlib.ExitStack() as stack:
        one, other = (Wired(stack, tmp_path / name, "milter", dns, store=store, **NO_WAIT) for name in "ab")
        assert one.send(sender="new@elsewhere.example").startswith("451")
        assert other.send(sender="new@elsewhere.example").startswith("250")
        assert [host.submit(thief, message(GTUBE))[:3] for host in (one, other, one)] == ["250", "250", "451"]
        wait_until(lambda: one.notices(thief) + other.notices(thief))
        with postgres.frozen():
            assert one.send().startswith("250") and one.submit(thief).startswith("250")
        assert other.stopped(thief) == [("suspended", 2, 2)]
        assert len(one.notices(thief) + other.notices(thief)) == 1
