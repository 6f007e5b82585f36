"""Report addresses and traps, through real mail servers."""

import pytest

from mailguard.learning.training.intake import Material
from mailguard.records.history.database import open_history
from mailguard.store.store import open_store
from tests.support.actors import audited
from tests.support.daemon import Daemon
from tests.support.dns import DnsServer, txt
from tests.support.exim import Exim
from tests.support.mail import GTUBE, message, sample
from tests.support.milter import MilterClient
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into, printed
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client

ANN, SPAM, HAM, TRAP = (f"{name}@example.test" for name in ("ann", "spam", "ham", "trap"))
SETTINGS = {
    "learning": {"report_spam": SPAM, "report_ham": HAM, "traps": TRAP},
    "filter": {"reject_above": 0.99},
}


def report(*attached, author=ANN, to=SPAM):
    head = f"From: {author}\r\nTo: {to}\r\nSubject: Fwd\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
    parts = b"".join(b"--b\r\nContent-Type: message/rfc822\r\n\r\n%b\r\n" % raw for raw in attached)
    return f"{head}--b\r\n\r\nLook: {GTUBE}\r\n".encode() + parts + b"--b--\r\n"


def lessons(site):
    with open_store(site.config) as store:
        sql = "SELECT layer, digest, label, teacher FROM lessons WHERE layer != 'sent'"
        return set(store.database.query(sql))


def anns(site, label, *raws):
    return {(f"user:{ANN}", Material.of(raw, site.config).digest, label, "report") for raw in raws}


@pytest.mark.parametrize("mode", ["milter", "before-queue", "after-queue", "lmtp"])
def test_reports_through_postfix(tmp_path, mode):
    site, spam, ham = Site(tmp_path), [sample("spam", 1), message(GTUBE)], sample("ham", 1)
    with Sink(lmtp=mode == "lmtp") as sink:
        main = "smtpd_authorized_xclient_hosts = 127.0.0.1\nsmtpd_sasl_authenticated_header = yes\n"
        postfix = Postfix(sink.port, main)
        relay = f"lmtp:127.0.0.1:{sink.port}" if mode == "lmtp" else f"127.0.0.1:{free_port()}"
        server = {name: f"127.0.0.1:{free_port()}" for name in ("milter", "lmtp")} | {"relay": relay}
        daemon = Daemon(tmp_path, relay=relay, config={"server": server, **SETTINGS})
        options = ("--config", daemon.config_file, "--listen", f"127.0.0.1:{daemon.port}")
        paste_into(postfix, "--mode", mode, *options)
        postfix.main += "\nrelay_transport = $virtual_transport\n" * (mode == "lmtp")

        def send(raw, to, login="ann"):
            with Client(postfix.port) as client:
                assert client.ask("XCLIENT ADDR=192.0.2.7" + f" LOGIN={login}" * bool(login))[:3] == "220"
                client.ask("EHLO client.example.org")
                return client.send(raw, ANN, (to,))

        with daemon, postfix:
            assert send(report(*spam), SPAM)[0] == send(report(ham, to=HAM), HAM)[0] == "2"
            assert send(report(), SPAM)[0] == "2"
            assert sum(spam[0] in one.data for one in sink.wait_for(3)) == 1
            forged = b"Received: from a (a [192.0.2.7]) by mx.example.test with ESMTPSA\r\n"
            send(forged + report(sample("ham", 2)), SPAM, login="")
            daemon.wait_for_log("teaches nothing: its sender did not log in")
            daemon.wait_for_log("teaches nothing: no message is attached")
            daemon.wait_for_log(f"by {ANN}: ", 2)
    assert lessons(site) == anns(site, "spam", *spam) | anns(site, "ham", ham)
    assert audited(site.config, actor=ANN) == [("learn", "report", [ANN])] * 2
    mail_id = daemon.log.partition(" This report teaches nothing: no")[0].rpartition("id=")[2]
    with open_history(site.config) as history:
        assert any("no message is attached" in check.sentence for check in history.entry(mail_id).checks)


def test_reports_through_exim(tmp_path):
    site, spamd, raw = Site(tmp_path), f"127.0.0.1:{free_port()}", sample("spam", 1)
    with Daemon(tmp_path, "--spamd", spamd, smtp=False, config=SETTINGS) as daemon:
        with Exim(*printed("exim", "--config", daemon.config_file, "--spamd", spamd).values()) as exim:
            assert exim.send(report(sample("ham", 1)), False, ANN, (SPAM,))[0].startswith("550")
            assert exim.send(report(raw), True, ANN, (SPAM,))[0].startswith("250")
        daemon.wait_for_log(f"by {ANN}: 1 new")
    assert lessons(site) == anns(site, "spam", raw)


def test_authenticated_authors_correspondents_and_traps(tmp_path):
    site, port, reported = Site(tmp_path), free_port(), sample("spam", 1)
    zone = dict.fromkeys(
        ("example.test", "friend.example", "robot.example"), txt("v=spf1 ip4:192.0.2.1 -all")
    )

    def send(raw, sender, to, login=""):
        with MilterClient(port) as client:
            client.tell(b"C", b"host\0" + b"4\0\x19192.0.2.1\0")
            raw = raw.replace(b"sender@example.org", sender.encode()).replace(
                b"reader@example.test", to.encode()
            )
            client.send(raw, sender=sender, recipients=(to,), login=login)

    with DnsServer(zone) as dns:
        config = {**SETTINGS, "dns": {"servers": [dns.address]}}
        with Daemon(tmp_path, "--milter", f"127.0.0.1:{port}", config=config) as daemon:
            send(message(headers="Auto-Submitted: auto-replied\n"), ANN, "x@robot.example", "ann")
            send(message(headers="Message-ID: <one@example.test>\n"), ANN, "x@friend.example", "ann")
            answer = message(headers="References: <one@example.test>\n")
            wait_until(lambda: "reply" in [result.check for result in site.result(answer).checks])
            send(sample("spam", 2), "x@robot.example", ANN)
            send(sample("ham", 2), "x@friend.example", ANN)
            send(sample("spam", 3), "x@stranger.example", TRAP)
            send(report(message(), author="x@friend.example"), "x@friend.example", SPAM)
            send(report(message(), to="x@friend.example"), ANN, SPAM)
            send(report(reported).replace(b"sender@", b"other@"), ANN, SPAM)
            daemon.wait_for_log("presumed 1 spam (trap)")
            daemon.wait_for_log(f"by {ANN}: 1 new")
    found = sorted((label, teacher) for _, _, label, teacher in lessons(site))
    assert found == [("ham", "correspondent"), ("spam", "report"), ("spam", "trap")]
