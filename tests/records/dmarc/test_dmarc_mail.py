"""Reports that come to a running daemon, and those that it sends."""

import email
import gzip
import json
import threading
import time
from email.policy import default
from importlib.metadata import distribution

import dkim
import pytest

from mailguard.authentication.reports.aggregate import Published, Row
from mailguard.core.errors import MailguardError
from mailguard.delivery.mailings import Round
from mailguard.delivery.transaction import Address
from mailguard.records.dmarc import sending, tallies
from mailguard.records.dmarc.database import day_of, open_reports
from mailguard.records.dmarc.tallies import Sighting, add_sightings, tallied
from mailguard.records.quarantine.envelope import HeldEnvelope
from mailguard.records.quarantine.spool import Spool
from mailguard.services.release import release
from mailguard.store.inspection import summarise
from tests.support.actors import admin
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.dmarc_reports import ADDRESS, DAY, gzipped_mail, mailed, report, zipped
from tests.support.dns import DnsServer, txt
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.signing import Signer
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.site_keys import give_keys
from tests.support.smtp import Client, verdict_of

pytestmark = pytest.mark.slow

GOOD, BAD, BOB = "192.0.2.1", "203.0.113.9", "bob@example.org"
ANN = "ann@north.example"
SIGNER = Signer("shop.example")
ASKING = txt("v=DMARC1; p=reject; rua=mailto:dmarc@shop.example,mailto:victim@stranger.example")


@pytest.fixture(scope="module")
def dns():
    spf = txt(f"v=spf1 ip4:{GOOD} -all")
    records = {"big.example": spf, "shop.example": spf, SIGNER.name: txt(SIGNER.record)}
    with DnsServer(
        records
        | {
            "_dmarc.shop.example": ASKING,
            "*.many.example": txt("v=DMARC1; p=none; rua=mailto:a@many.example"),
        }
    ) as server:
        yield server


@pytest.fixture(scope="module")
def sink():
    with Sink() as sink:
        yield sink


def settings(dns, sink):
    return {
        "dns": {"servers": [dns.address]},
        "signing": {"domains": ["example.org"]},
        "tenants": {"north": {"domains": ["north.example"]}},
        "dmarc": {"report_address": ADDRESS, "send_reports": True},
        "server": {
            "postmaster": "postmaster@example.org",
            "weekly_report": False,
            "relay": f"127.0.0.1:{sink.port}",
        },
    }


@pytest.fixture(scope="module")
def web(tmp_path_factory, dns, sink):
    """It has learned that reports are spam."""
    site = Site(tmp_path_factory.mktemp("site"), **settings(dns, sink)).trained()
    site.teach(*[("spam", gzipped_mail(report(name=n), note=f"A report, {n}.")) for n in range(20)])
    keys = give_keys(site.state, "example.org")
    with WebDaemon(
        site.file.parent, config=settings(dns, sink), state_dir=site.state, relay=sink.port
    ) as web:
        web.site, web.sink, web.keys = site, sink, keys
        yield web


def deliver(web, raw, client=GOOD, sender="dmarc@big.example", recipients=(ADDRESS,)):
    """Each recipient's copy."""
    web.sink.reset()
    with Client(web.port) as smtp:
        smtp.ask(f"XFORWARD ADDR={client} HELO=mx.big.example")
        assert smtp.send(raw, sender, recipients).startswith("250")
    return {to.decode()[9:-1]: copy.data for copy in web.sink.messages for to in copy.rcpts}


def test_a_report_is_delivered_as_ham_counted_once_and_never_learned(web):
    raw = gzipped_mail(report(), note="A report.")
    copies = deliver(web, raw, recipients=(ADDRESS, BOB, ANN))
    assert {to: verdict_of(copy) for to, copy in copies.items()} == {ADDRESS: "ham", BOB: "spam", ANN: "spam"}
    assert copies[ADDRESS].endswith(raw)
    assert verdict_of(deliver(web, gzipped_mail(report(name="2")), BAD)[ADDRESS]) == "ham"
    deliver(web, gzipped_mail(report(domain="notexample.org")))
    deliver(web, gzipped_mail(report(days_ago=-5)))
    deliver(web, gzipped_mail(report(name="3")), recipients=(BOB,))
    deliver(web, raw)
    web.wait_for_log("was counted before")

    [summary] = web.api("/dmarc").json
    assert (summary["messages"]["passed"], summary["reporters"][0]["name"]) == (10, "big.example")
    assert json.loads(web.run("dmarc", "summary", "--json").stdout) == summary
    page = web.request("/dmarc", Cookie=web.sign_in()[0]).text
    for shown in (page, web.run("dmarc", "summary", "example.org").stdout.decode()):
        assert all(text in shown for text in (summary["advice"], GOOD, "big.example"))
    assert "<rect" in page and web.api("/dmarc?domain=else.example").status == 404

    mail_id = wait_until(lambda: [e["id"] for e in web.api("/verdicts").json if e["rule"] == "dmarc-report"])[
        0
    ]
    before = web.api("/stats").json["ham"]
    assert web.api("/learn?label=ham", "POST", copies[ADDRESS]).status == 200
    assert web.api(f"/verdicts/{mail_id}/learn?label=ham", "POST").status == 200
    assert web.api("/stats").json["ham"] == before


OLD = report(days_ago=60)
SPAM = {
    "no report": mailed(b"", note="Buy pills."),
    "a link": gzipped_mail(OLD, note="See https://pills.example/now"),
    "long text": gzipped_mail(OLD, note="Buy pills now.\n" * 200),
    "another file": mailed(zipped(OLD, b"MZ"), name="r.zip"),
    "a page": mailed(OLD, "application/octet-stream", "invoice.html"),
    "denied": gzipped_mail(OLD, note=GTUBE),
}


@pytest.mark.parametrize("case", SPAM)
def test_the_address_is_no_way_in_for_other_mail(web, case):
    assert b"rule=dmarc-report" not in deliver(web, SPAM[case])[ADDRESS]


def test_the_pipe_counts_reports(tmp_path, dns, sink):
    site = Site(tmp_path, **settings(dns, sink))
    raw = SIGNER.sign(gzipped_mail(report(), author="dmarc@shop.example"))
    assert (
        b"rule=dmarc-report"
        in mailguard("filter", "--config", site.file, "--user", ADDRESS, stdin=raw).stdout
    )
    assert b"shop.example: 0 failed" in mailguard("dmarc", "summary", "--config", site.file).stdout


def send_tomorrow(config):
    sending.Sender(config, threading.Event()).send_due(Round(int(time.time()) + DAY, DAY))


def test_our_report_is_valid_and_parsedmarc_reads_it(web, monkeypatch):
    from lxml import etree

    raw = b"From: news@shop.example\r\nTo: bob@example.org\r\nSubject: Hello\r\n\r\nHello.\r\n"
    shop = {"sender": "news@shop.example", "recipients": (BOB,)}
    deliver(web, gzipped_mail(report(), author="dmarc@shop.example"), "192.0.2.77", **shop)
    web.sink.script["."] = b"451 Later"
    with Client(web.port) as smtp:
        smtp.ask(f"XFORWARD ADDR={BAD}")
        assert smtp.send(raw, **shop).startswith("4")
    for message, client in (
        (SIGNER.sign(raw), GOOD),
        (SIGNER.sign(raw), GOOD),
        (SIGNER.sign(raw), "IPV6:2001:db8::1"),
        (raw, BAD),
    ):
        deliver(web, message, client, **shop)
    with open_reports(web.site.config) as database:
        wait_until(lambda: database.query("SELECT 1 FROM tallies WHERE facts LIKE ?", [f"%{BAD}%"]))
    web.sink.reset()
    send_tomorrow(web.site.config)

    [sent] = web.sink.messages
    assert sent.mail.startswith(b"MAIL FROM:<>") and sent.rcpts == [b"RCPT TO:<dmarc@shop.example>"]
    assert b"X-Spam-Status" not in sent.data
    assert dkim.verify(sent.data, dnsfunc=lambda name, timeout: web.keys[name.decode().rstrip(".")].encode())
    [file] = email.message_from_bytes(sent.data, policy=default).iter_attachments()
    assert file.get_filename().startswith("example.org!shop.example!")
    schema = etree.XMLSchema(
        file=str(distribution("dmarc").locate_file("dmarc/report/schemas/dmarc-2.0.xsd"))
    )
    schema.assertValid(etree.fromstring(gzip.decompress(file.get_content())))
    for name in ("getaddrinfo", "socket.connect", "socket.connect_ex", "socket.sendto"):
        monkeypatch.setattr(f"socket.{name}", lambda *_, **__: pytest.fail("parsedmarc used the network"))
    import parsedmarc

    read = parsedmarc.parse_report_email(sent.data, offline=True, always_use_local_files=True)["report"]
    assert (read["policy_published"]["domain"], read["policy_published"]["p"]) == ("shop.example", "reject")
    rows = {
        row["source"]["ip_address"]: (
            row["count"],
            *map(row["policy_evaluated"].get, ("dkim", "spf", "disposition")),
        )
        for row in read["records"]
    }
    assert rows == {
        GOOD: (2, "pass", "pass", "none"),
        "2001:db8::1": (1, "pass", "fail", "none"),
        BAD: (1, "fail", "fail", "quarantine"),
    }


def sighted(site, *domains, ip=GOOD):
    today = day_of(time.time())
    with open_reports(site.config) as database:
        add_sightings(
            database,
            [Sighting(today, Published(name, "none"), Row(ip, name, True, True)) for name in domains],
        )
        return tallied(database, today, today)


def test_a_report_goes_once_after_its_day_and_waits_for_the_next_hop(tmp_path, new_site, dns, sink):
    site = new_site(tmp_path, **settings(dns, sink) | {"signing": {}})
    sighted(site, "shop.example", "shop.example")
    sighted(site, "shop.example")
    sink.reset()
    sending.Sender(site.config, threading.Event()).send_due(Round(int(time.time()), DAY))
    sink.script["RCPT"] = b"451 Later"
    with pytest.raises(MailguardError, match="451"):
        send_tomorrow(site.config)
    assert not sink.messages
    sink.reset()
    hosts = [threading.Thread(target=send_tomorrow, args=[site.config]) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, hosts))
    [sent] = sink.messages
    [file] = email.message_from_bytes(sent.data, policy=default).iter_attachments()
    assert b"<count>3</count>" in gzip.decompress(file.get_content())


def test_many_subdomains_cause_few_reports(tmp_path, dns, sink, monkeypatch):
    site = Site(tmp_path, **settings(dns, sink))
    assert (
        len(sighted(site, *(f"n{n}.many.example" for n in range(99)))) == tallies.MAX_DOMAINS_OF_ORGANIZATION
    )
    monkeypatch.setattr(sending, "MAX_TO_AN_ADDRESS", 3)
    sink.reset()
    send_tomorrow(site.config)
    assert len(sink.messages) == 3


def test_no_mail_is_tallied_unless_reports_are_to_be_sent(web, dns, sink):
    with open_reports(web.site.config) as database:
        before = database.query("SELECT * FROM tallies")
        web.reload(settings(dns, sink) | {"dmarc": {"report_address": ADDRESS}})
        deliver(web, b"From: news@shop.example\r\n\r\nHello.\r\n", "192.0.2.99", recipients=(BOB,))
        web.reload(settings(dns, sink))
        deliver(web, b"From: news@shop.example\r\n\r\nHello.\r\n", "192.0.2.98", recipients=(BOB,))
        added = wait_until(lambda: set(database.query("SELECT * FROM tallies")) - set(before))
    assert ["192.0.2.98" in row[2] for row in added] == [True]


def test_the_milter_counts_reports(tmp_path, dns, sink):
    port, raw = free_port(), SIGNER.sign(gzipped_mail(report(), author="dmarc@shop.example"))
    with Daemon(
        tmp_path, "--milter", f"127.0.0.1:{port}", config=settings(dns, sink), relay=sink.port
    ) as daemon:
        with MilterClient(port) as milter:
            assert b"rule=dmarc-report" in edited(raw, milter.send(raw, recipients=(ADDRESS,)))
        daemon.wait_for_log("by shop.example about example.org is counted")


@pytest.mark.parametrize(
    ("raw", "lessons"), [(gzipped_mail(report()), 0), (mailed(b"", note="Hello"), 1)], ids=["report", "other"]
)
def test_a_report_that_was_held_is_not_learned_on_release(tmp_path, dns, sink, raw, lessons):
    site = Site(tmp_path, **settings(dns, sink))
    held = HeldEnvelope(
        "6b" + "0" * 18, time.time(), Address(""), [Address(ADDRESS)], {}, False, "", 1, "", ""
    )
    Spool(site.state).put(held, raw)
    assert bool(release(admin(site.config), held.id).warning) != bool(lessons)
    assert summarise(site.config).ham == lessons
