"""Behind a real Postfix, as a before-queue and as an after-queue filter."""

import contextlib
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix, smtpd
from tests.support.shared import read_index
from tests.support.sink import Sink
from tests.support.smtp import Client, send, verdict_of, without_our_headers

MODES = ["before_queue", "after_queue"]


@contextlib.contextmanager
def wired(folder, **daemon_options):
    """Postfix, then mailguard, then Postfix again, then a sink."""
    before, after, back = free_port(), free_port(), free_port()
    daemon = Daemon(folder, relay=back, workers=2, **daemon_options)
    master = (
        smtpd(before, smtpd_proxy_filter=f"127.0.0.1:{daemon.port}", smtpd_proxy_options="speed_adjust")
        + smtpd(after, content_filter=f"mailguard:[127.0.0.1]:{daemon.port}")
        + smtpd(back, smtpd_authorized_xforward_hosts="127.0.0.1")
        + "mailguard unix - - n - 4 smtp\n"
        + "  -o smtp_send_xforward_command=yes\n  -o disable_mime_output_conversion=yes\n"
    )
    with Sink() as sink, daemon, Postfix(sink.port, master=master) as postfix:
        yield SimpleNamespace(
            sink=sink, daemon=daemon, postfix=postfix, before_queue=before, after_queue=after
        )


@pytest.fixture(scope="module")
def module_site(tmp_path_factory):
    with wired(tmp_path_factory.mktemp("site"), config={"filter": {"reject_above": 0.99}}) as site:
        yield site


@pytest.fixture
def site(module_site):
    module_site.sink.reset()
    return module_site


@pytest.mark.parametrize("mode", MODES)
def test_envelope_and_original_client_come_through(site, mode):
    with Client(getattr(site, mode), source="127.0.0.9") as client:
        client.ask(f"MAIL FROM:<{mode}@example.org> BODY=8BITMIME ENVID=Mixed RET=HDRS AUTH=<>")
        client.ask('RCPT TO:<"a b"@example.test> NOTIFY=FAILURE')
        client.ask("DATA")
        assert client.ask(message("Grüße") + b".").startswith("250")
    (got,) = site.sink.wait_for(1)
    assert b"ENVID=Mixed" in got.mail
    assert got.rcpts[0].startswith(b'RCPT TO:<"a b"@example.test>') and b"NOTIFY=FAILURE" in got.rcpts[0]
    assert got.data.endswith("\r\n\r\nGrüße\r\n".encode())
    site.daemon.wait_for_log(f"client=127.0.0.9 from=<{mode}@example.org>")
    wait_until(lambda: "orig_client=unknown[127.0.0.9]" in site.postfix.log, lambda: site.postfix.log)


def test_rejection_reaches_the_sender_before_the_queue(site):
    assert send(site.before_queue, message(GTUBE)).startswith("550 5.7.1")


def test_no_line_ends_and_dots_smuggle_a_second_message(site):
    ends = [b"".join(parts) for count in (1, 2) for parts in itertools.product([b"\r", b"\n"], repeat=count)]
    second = (
        b"MAIL FROM:<boss@example.test>\r\nRCPT TO:<smuggled@example.test>\r\nDATA\r\n\r\nsecond\r\n.\r\n"
    )
    tricks = [b"".join(parts) for parts in itertools.product(ends, [b".", b"..", b".\0", b"\0."], ends)]
    tricks.remove(b"\r\n.\r\n")
    with Client(site.daemon.port) as client:
        for trick in tricks:
            client.begin()
            client.write(b"Subject: first\r\n\r\nfirst" + trick + second)
            assert client.reply().startswith("250"), trick
    site.postfix.wait_until_empty()
    assert len(site.sink.messages) == len(tricks)
    for got in site.sink.messages:
        assert b"smuggled" not in got.rcpts[0] and got.data.endswith(b"DATA\r\n\r\nsecond\r\n")


@pytest.fixture(scope="module")
def stream(corpus, tmp_path_factory):
    """A model of the earlier half of the spamassassin stream, and the later half as SMTP carries it."""
    folder, index = tmp_path_factory.mktemp("stream"), read_index(corpus("spamassassin"))
    for name in ("spam", "ham", "later"):
        (folder / name).mkdir()
    later = []
    for place, (label, path) in enumerate(index):
        if place < len(index) // 2:
            (folder / label / f"{place:05}.eml").write_bytes(path.read_bytes())
        else:
            raw = re.sub(rb"\AFrom .*\n", b"", path.read_bytes())
            later.append(re.sub(rb"\r?\n", b"\r\n", raw if raw.endswith(b"\n") else raw + b"\n"))
    mailguard("train", "--state-dir", folder / "state", "--spam", folder / "spam", "--ham", folder / "ham")
    return SimpleNamespace(state_dir=folder / "state", later=later)


def send_all(port, messages):
    """Each goes to a recipient that is named after its place."""

    def send_share(first):
        with Client(port) as client:
            for place in range(first, len(messages), 4):
                reply = client.send(messages[place], recipients=[f"{place}@example.test"])
                assert reply.startswith("250"), (place, reply)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send_share, range(4)))


def in_order(sink, count):
    """The messages by their place, each having arrived once."""
    arrived = sorted((int(re.search(rb"<(\d+)@", got.rcpts[0])[1]), got.data) for got in sink.messages)
    assert [place for place, _ in arrived] == list(range(count))
    return [data for _, data in arrived]


def checked(stream, messages, folder):
    folder.mkdir()
    for place, raw in enumerate(messages):
        (folder / f"{place:05}.eml").write_bytes(raw)
    results = json_lines("check", "--state-dir", stream.state_dir, folder)
    verdicts = [result["verdict"] for result in sorted(results, key=lambda result: result["source"])]
    assert verdicts.count("spam") > 100 and verdicts.count("ham") > 100
    return verdicts


def test_stream_arrives_byte_for_byte(stream, tmp_path):
    with Sink() as sink, Daemon(tmp_path, relay=sink.port, state_dir=stream.state_dir, workers=2) as daemon:
        send_all(daemon.port, stream.later)
    arrived = in_order(sink, len(stream.later))
    assert list(map(verdict_of, arrived)) == checked(stream, stream.later, tmp_path / "sent")
    pairs = [
        (sent, got)
        for sent, got in zip(stream.later, arrived, strict=True)
        if not re.search(rb"\r(?!\n)", sent)
    ]
    assert len(pairs) > 3000
    assert [sent[:200] for sent, got in pairs if without_our_headers(got) != sent] == []


@pytest.mark.parametrize("mode", MODES)
def test_stream_arrives_once_with_the_verdict_of_check(stream, tmp_path, mode):
    # Postfix syncs each message to disk, which is slow, so it gets a third of them.
    sent = stream.later[2::3]
    with wired(tmp_path, state_dir=stream.state_dir) as site:
        send_all(getattr(site, mode), sent)
        site.sink.wait_for(len(sent), 200)
        site.postfix.wait_until_empty()
    arrived = in_order(site.sink, len(sent))
    # Postfix mends some headers as it queues a message, which can tip a close case.
    expected = checked(stream, arrived if mode == "after_queue" else sent, tmp_path / "seen")
    assert [
        (n, verdict_of(got), expected[n]) for n, got in enumerate(arrived) if verdict_of(got) != expected[n]
    ] == []
