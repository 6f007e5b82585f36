"""A real Postfix, on the very lines that `mailguard setup postfix` prints."""

import contextlib
from types import SimpleNamespace

import pytest

from mailguard.records.quarantine.spool import Spool
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.smtp import Client, send, verdict_of

REJECTING = {"filter": {"reject_above": 0.99}}
FORGED = b"X-Spam-Flag: YES\r\nx-mailguard : ham\r\nX-SPAM-FLAG: YES\r\nX-Spam-Status: Yes,\r\n\tforged\r\n"
MODES = ["milter", "unix-milter", "before-queue", "after-queue"]


@contextlib.contextmanager
def wired(folder, mode, script=""):
    with Sink() as sink:
        postfix = Postfix(sink.port, main="smtpd_authorized_xclient_hosts = 127.0.0.1\n")
        milter = f"unix:{postfix.folder}/milter" if mode == "unix-milter" else f"127.0.0.1:{free_port()}"
        server = {"milter": milter, "socket_owner": "postfix", "relay": f"127.0.0.1:{free_port()}"}
        daemon = Daemon(folder, relay=server["relay"], config={"server": server})
        options = ("--config", daemon.config_file, "--listen", f"127.0.0.1:{daemon.port}")
        paste_into(postfix, "--mode", mode.removeprefix("unix-"), *options)
        postfix.script += script

        def configure(config):
            daemon.reload({**config, "server": server | config.get("server", {})})

        with daemon, postfix:
            yield SimpleNamespace(sink=sink, daemon=daemon, postfix=postfix, configure=configure, mode=mode)


@pytest.fixture(scope="module")
def running(request, tmp_path_factory):
    with wired(tmp_path_factory.mktemp("site"), request.param) as site:
        yield site


@pytest.fixture
def site(running):
    running.sink.reset()
    running.configure({})
    return running


def in_modes(*modes):
    return pytest.mark.parametrize("running", modes, indirect=True)


@in_modes(*MODES)
def test_mail_is_marked_once_and_otherwise_unchanged(site):
    headers = b"X-Latin: gr\xfc\xdfe\r\n\t folded\r\nX-Tight:none\r\nX-Long: " + b"word " * 150 + b"end\r\n"
    spam, ham = headers + message(".dot\nGrüße\n" * 20_000 + GTUBE), headers + message()
    with Client(site.postfix.port) as client:
        assert client.ask("MAIL FROM:<abandoned@example.org>").startswith("250")
        client.ask("RSET")
        for count, (raw, verdict) in enumerate([(spam, "spam"), (ham, "untrained"), (spam, "spam")], 1):
            assert client.send(FORGED + raw).startswith("250")
            data = site.sink.wait_for(count)[-1].data
            assert verdict_of(data) == verdict
            assert data.lower().count(b"x-mailguard") == data.lower().count(b"x-spam-status") == 1
            assert data.lower().count(b"x-spam-flag") == (verdict == "spam")
            head, _, body = raw.partition(b"\r\n\r\n")
            assert head in data and data.endswith(b"\r\n\r\n" + body)


@in_modes(*MODES)
def test_strangers_cannot_relay(site):
    with Client(site.postfix.port, source="127.0.0.9") as client:
        assert "Relay access denied" in client.send(message(), recipients=["someone@elsewhere.example"])


@in_modes(*MODES)
def test_spam_is_rejected_only_while_its_sender_waits(site):
    site.configure(REJECTING)
    reply = send(site.postfix.port, message(GTUBE))
    if site.mode == "after-queue":
        assert reply.startswith("250")
        site.postfix.wait_until_empty()
        assert [verdict_of(got.data) for got in site.sink.messages] == ["spam"]
        assert "status=bounced" not in site.postfix.log
    else:
        assert reply.startswith("550 5.7.1 Message rejected as spam (id ")


@pytest.mark.parametrize("script", ["", "\npostconf -PX mailguard/unix/smtp_helo_name"])
def test_mail_past_our_limit_is_not_bounced_after_the_queue(tmp_path, script):
    with wired(tmp_path, "after-queue", script) as site:
        site.configure({"limits": {"message_bytes": 1000, "buffered_bytes": 1000}})
        assert send(site.postfix.port, message("long\n" * 1000)).startswith("250")
        wait_until(lambda: site.postfix.queued(["deferred"]), lambda: site.postfix.log)
        site.configure({"limits": {"message_bytes": 1000}})
        wait_until(lambda: site.postfix.flush() or site.sink.messages, lambda: site.postfix.log)
        assert [verdict_of(got.data) for got in site.sink.messages] == ["untrained"]


@in_modes("milter")
def test_milter_tags_the_subject(site):
    site.configure({"filter": {"subject_tag": "[SPAM]"}})
    assert send(site.postfix.port, message(GTUBE, "Grüße\n\tagain")).startswith("250")
    assert "\r\nSubject: [SPAM] Grüße\r\n\tagain\r\n".encode() in site.sink.wait_for(1)[0].data


@in_modes("milter")
def test_milter_leaves_senders_who_logged_in_unscored(site):
    site.configure(REJECTING)
    with Client(site.postfix.port) as client:
        assert client.ask("XCLIENT LOGIN=ann ADDR=192.0.2.7").startswith("220")
        client.ask("EHLO client.example.org")
        assert client.send(FORGED + message(GTUBE)).startswith("250")
    data = site.sink.wait_for(1)[0].data.lower()
    assert b"x-spam" not in data and b"x-mailguard" not in data
    assert "client=192.0.2.7 login=ann " in site.daemon.log


def test_milter_has_spam_held_and_mail_deferred_while_it_is_down(tmp_path):
    with wired(tmp_path, "milter") as site:
        site.configure({"server": {"milter_quarantine_spam": True}})
        assert send(site.postfix.port, message(GTUBE)).startswith("250")
        assert send(site.postfix.port, message()).startswith("250")
        assert verdict_of(site.sink.wait_for(1)[0].data) == "untrained"
        assert len(Spool(site.daemon.state_dir).ids()) == 1 and not site.postfix.queued(["hold"])
        site.daemon.stop()
        assert send(site.postfix.port, message()).startswith("451")
