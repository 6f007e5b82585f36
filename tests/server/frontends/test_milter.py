import asyncio
import contextlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mailguard.config import load_config
from mailguard.filter.gateway import Gateway, Setup
from mailguard.records.history.database import Query, open_history
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.server.frontends.milter.session import Session
from mailguard.server.frontends.milter.wire import Packets
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message, sample
from tests.support.milter import EVERY_ACTION, EVERY_OPTION, MilterClient, edited, packet
from tests.support.network import free_port, is_listening, wait_until
from tests.support.smtp import verdict_of

LIMITS = {"message_bytes": 2_000_000, "buffered_bytes": 1_000_000, "recipients": 3}
CONFIG = {"limits": LIMITS, "filter": {"subject_tag": "[SPAM]"}}
SPAM, HAM = sample("spam", 100), sample("ham", 100)


@pytest.fixture
def client(daemon):
    with MilterClient(daemon.milter) as client:
        yield client


@pytest.fixture
def reconfigure(daemon):
    yield daemon.reload
    daemon.reload(CONFIG)


@pytest.mark.parametrize(("version", "options"), [(2, 0x7F), (6, 0), (6, EVERY_OPTION), (7, EVERY_OPTION)])
def test_asks_only_for_what_the_server_offers(daemon, version, options):
    with MilterClient(daemon.milter, version, options=options) as client:
        assert client.version == min(version, 6) and not client.options & ~options
        inserted = [data[4:] for command, data in client.send(SPAM) if command == b"i"]
        assert (b"X-Spam-Flag\0 YES\0" if options == EVERY_OPTION else b"X-Spam-Flag\0YES\0") in inserted


def test_nothing_carries_over_to_the_next_message(client):
    client.begin(b"X-Spam-Flag: YES\r\n" + message(GTUBE), login="ann")
    client.tell(b"A")
    for raw, verdict in [(HAM, "ham"), (SPAM, "spam"), (HAM, "ham")]:
        assert verdict_of(edited(raw, client.send(raw, chunk=7))) == verdict


@pytest.mark.parametrize(("family", "address"), [(b"4", "192.0.2.7"), (b"6", "IPv6:2001:db8::7")])
def test_envelope_is_logged(daemon, client, family, address):
    client.tell(b"C", b"host\0%b\0\x19%b\0" % (family, address.encode()))
    client.begin(HAM, sender="", recipients=["a@example.test", "b\n@example.test"])
    client.tell(b"D", b"Ei\0QUEUE7\0")
    client.finish()
    line = daemon.log.splitlines()[-1]
    assert f"client={address.removeprefix('IPv6:')} from=<> to=<a@example.test>,<b\\n@example.test> " in line
    assert line.endswith("status=passed reply=accepted as QUEUE7")


def test_subject_is_tagged_once(client):
    for subject in ("Grüße\n again", "[SPAM] Grüße\n again"):
        raw = message(GTUBE, subject)
        assert edited(raw, client.send(raw)).endswith(message(GTUBE, "[SPAM] Grüße\n again"))
    raw = f"To: reader@example.test\r\n\r\n{GTUBE}\r\n".encode()
    assert edited(raw, client.send(raw)).endswith(b"Subject: [SPAM]\r\n" + raw)


def test_sender_who_logged_in_loses_only_forged_headers(daemon, client, reconfigure):
    raw = message(GTUBE + "\nover the limit" * 200_000)
    forged = b"X-Spam-Flag: NO\r\nx-mailguard: ham\r\n" + raw
    assert edited(forged, client.send(forged, login="ann")) == raw
    assert "login=ann " in daemon.log.splitlines()[-1]
    assert verdict_of(edited(SPAM, client.send(SPAM))) == "spam"
    reconfigure({"server": {"milter_score_authenticated": True}})
    assert verdict_of(edited(SPAM, client.send(SPAM, login="ann"))) == "spam"


def test_cutoffs_do_not_stop_a_users_mail(client, reconfigure):
    rules = [{"name": "intern", "login": "intern", "action": "reject"}]
    reconfigure({"filter": {"reject_above": 0.99}, "rules": rules})
    answers = [client.send(message(GTUBE), login=login)[-1][0] for login in ("ann", "intern", "")]
    assert answers == [b"a", b"y", b"y"]


def test_held_mail_is_taken_from_the_server_for_just_those_whose_action_that_is(daemon, client, reconfigure):
    both, quarantine = (
        ["ann@example.test", "bob@example.test"],
        Quarantine(load_config(None, {"state_dir": daemon.state_dir})),
    )
    reconfigure({"server": {"milter_quarantine_spam": True}})
    assert client.send(SPAM, recipients=both) == [(b"d", b"")] and client.send(HAM)[-1] == (b"a", b"")
    # Ann cannot refuse what Bob takes.
    harsh = {"quarantine_above": 0.95, "reject_above": 0.99}
    reconfigure({"filter": harsh, "people": {"recipients": {both[1]: {"at_most": "deliver"}}}})
    answers = client.send(SPAM, recipients=both)
    assert [data for command, data in answers if command == b"-"] == [b"<ann@example.test>\0"]
    assert verdict_of(edited(SPAM, answers)) == "spam"
    with MilterClient(daemon.milter, actions=0x11) as cannot_drop:
        assert verdict_of(edited(SPAM, cannot_drop.send(SPAM, recipients=both))) == "spam"
    held = quarantine.search(HeldQuery()).messages
    assert [one.recipients for one in held] == [both[:1], both] and quarantine.read(held[0].id)[1] == SPAM


def finish_with(judge, tmp_path):
    gateway = Gateway(Setup(load_config(None, {"state_dir": tmp_path})))
    gateway.judge = judge
    session = Session(gateway)
    session.obey(b"O", struct.pack("!III", 6, EVERY_ACTION, 0))
    return list(Packets().feed(asyncio.run(session.finish(b"Hello"))))


def test_mail_that_cannot_be_held_is_deferred(tmp_path):
    (tmp_path / "quarantine").touch()
    port = free_port()
    options = {"smtp": False, "state_dir": tmp_path, "config": {"server": {"milter_quarantine_spam": True}}}
    with Daemon(tmp_path, "--milter", f"127.0.0.1:{port}", **options), MilterClient(port) as client:
        assert client.send(message(GTUBE)) == [
            (b"y", b"451 4.3.0 Cannot store the message, try again later\0")
        ]


def test_our_own_fault_is_temporary(tmp_path):
    async def judge(mail):
        raise MemoryError

    assert finish_with(judge, tmp_path) == [(b"y", b"451 4.3.0 Internal error, try again later\0")]


@pytest.mark.parametrize(
    "raw", [message("x" * 2_000_000), b"X-Spam-Flag: NO\r\n" * 1001 + HAM], ids=["size", "forged headers"]
)
def test_message_past_a_limit_is_refused_and_the_next_is_not(client, raw):
    ((command, text),) = client.send(raw)
    assert command == b"y" and text.startswith(b"552 5.3.4 The limit")
    assert verdict_of(edited(HAM, client.send(HAM))) == "ham"


def test_mail_that_is_too_large_is_named_in_the_history(daemon, client):
    client.send(message("x" * 2_000_000, "Holiday photos"))
    with open_history(replace(load_config(None), state_dir=daemon.state_dir), create=True) as history:
        assert wait_until(lambda: history.search(Query("holiday")))[0].subject == "Holiday photos"


def test_recipient_limit(client):
    client.begin(HAM, recipients=["a@example.test"] * 3)
    assert client.tell(b"R", b"<b@example.test>\0")[1].startswith(b"452 4.5.3")


def test_large_mail_shares_the_workers_room(daemon, client):
    large = message("word " * 150_000)
    with MilterClient(daemon.milter, options=0) as holder:
        holder.begin(large)
        assert client.send(large)[-1][1].startswith(b"452 4.3.1")
        assert client.send(HAM)[-1][0] == b"a"
    wait_until(lambda: client.send(large)[-1][0] == b"a")


def test_200000_headers_are_answered(client):
    client.socket.sendall(packet(b"L", b"A\0 b\0") * 200_000)
    assert client.finish()[-1][0] == b"a"


NEGOTIATION = packet(b"O", struct.pack("!III", 6, EVERY_ACTION, 0))


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\0\x10\0\x01B", b"the limit is 1048576"),
        (b"EHLO client.example.org\r\n", b"the limit is 1048576"),
        (b"\0\0\0\0", b"0 bytes"),
        (packet(b"E"), b"must negotiate"),
        (packet(b"O", b"\0"), b"cut short"),
        (packet(b"O", struct.pack("!III", 1, EVERY_ACTION, 0)), b"too old"),
        (packet(b"O", struct.pack("!III", 6, 1, 0)), b"change headers"),
        (NEGOTIATION + packet(b"?"), b"unknown command"),
    ],
)
def test_protocol_error_gets_a_tempfail_and_a_hang_up(daemon, sent, cause):
    with MilterClient(daemon.milter, version=None) as client:
        client.socket.sendall(sent)
        *_, (command, text) = iter(client.read, (b"", b""))
    assert command == b"y" and text.startswith(b"451 4.3.0") and cause in text


@given(st.lists(st.binary(max_size=20), max_size=6), st.integers(1, 30))
def test_packets_are_the_same_in_any_fragments(bodies, size):
    stream, packets = b"".join(packet(b"B", body) for body in bodies), Packets()
    got = [one for at in range(0, len(stream), size) for one in packets.feed(stream[at : at + size])]
    assert got == [(b"B", body) for body in bodies] and not packets.is_mid_packet


def test_silence_is_borne_only_while_the_server_may_be_receiving(daemon, client, reconfigure):
    reconfigure({"limits": {"idle_seconds": 0.2}})
    client.begin(HAM)
    with MilterClient(daemon.milter, version=None) as silent:
        assert silent.read() == (b"", b"")
    assert client.finish()[-1][0] == b"a"


def test_stopping_finishes_the_message_under_way(tmp_path):
    path = tmp_path / "milter"
    with (
        Daemon(tmp_path, "--milter", f"unix:{path}", smtp=False) as daemon,
        MilterClient(path) as busy,
        MilterClient(path) as idle,
    ):
        busy.begin(HAM)
        daemon.process.terminate()
        assert idle.read() == (b"", b"") and not is_listening(path)
        assert verdict_of(edited(HAM, busy.finish())) == "untrained"
        with contextlib.suppress(ConnectionError):
            assert busy.send(HAM) == [(b"", b"")], "a daemon that is stopping took a new message"
        assert daemon.process.wait(10) == 0
