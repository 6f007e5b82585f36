"""What the daemon learns about who is writing: a login from Postfix, and a client that is a stranger."""

from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message, sample
from tests.support.milter import MilterClient
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client, send


def answer_to(name):
    return message(headers=f"In-Reply-To: <{name}@example.test>\n")


def test_replies_to_mail_from_users_who_logged_in_are_recognised(tmp_path):
    site, milter = Site(tmp_path / "site").trained(), f"127.0.0.1:{free_port()}"
    main = f"smtpd_authorized_xclient_hosts = 127.0.0.1\nsmtpd_milters = inet:{milter}\n"
    daemon = Daemon(tmp_path, "--milter", milter, state_dir=site.state, config={"people": {"reply_days": 0}})
    with Sink() as sink, daemon, Postfix(sink.port, main) as postfix:

        def write(name, sender):
            with Client(postfix.port) as client:
                assert client.ask("XCLIENT LOGIN=ann").startswith("220")
                client.ask("EHLO client.example.org")
                assert client.send(message(headers=f"Message-ID: <{name}@example.test>\n"), sender)[0] == "2"

        write("unrecorded", "ann@example.test")
        daemon.reload({})
        send(postfix.port, message(headers="Message-ID: <inbound@example.test>\n"))
        write("first", "Ann+list@example.test")
        write("second", "")
        wait_until(lambda: site.judge(answer_to("second")).rule == "reply")
        sink.wait_for(4)
        for count, name in enumerate(("first", "inbound", "unrecorded"), 5):
            send(postfix.port, answer_to(name))
            assert (b"rule=reply" in sink.wait_for(count)[-1].data) == (name == "first")
    for user, name in (("ann@example.test", "first"), ("ann", "second")):
        assert site.judge(answer_to(name)).rule == "reply"
        mailguard("forget", "--user", user, "--all", "--state-dir", site.state)
        assert site.judge(answer_to(name)).rule == "score"


def test_sent_mail_does_not_replace_a_missing_store_with_an_empty_one(tmp_path):
    site, port = Site(tmp_path / "site").trained(), free_port()
    (site.state / "store.sqlite").unlink()
    with (
        Daemon(tmp_path, "--milter", f"127.0.0.1:{port}", state_dir=site.state) as daemon,
        MilterClient(port) as client,
    ):
        client.send(message(headers="Message-ID: <one@example.test>\n"), login="ann")
        daemon.wait_for_log("the record of sent mail is losing entries")
    assert site.judge(sample("spam", 500)).verdict == "spam"


def test_strangers_cannot_vouch_for_themselves(tmp_path):
    people = {"allow": ["example.org"], "authentication_servers": ["mx.example.test"]}
    server = {"trusted_networks": ["127.0.0.1"], "local_domains": ["example.test"]}
    raw = b"Authentication-Results: mx.example.test; dmarc=pass header.from=example.org\r\n" + message()
    with Daemon(tmp_path, config={"people": people, "server": server}) as daemon:
        for source in ("127.0.0.1", "127.0.0.2"):
            with Client(daemon.port, source=source) as client:
                assert client.send(raw).startswith("250")
    assert [b"rule=allow" in copy for copy in daemon.delivered()] == [True, False]
