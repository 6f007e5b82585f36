"""In front of a real Dovecot."""

import pytest

from tests.support.daemon import Daemon
from tests.support.dovecot import Dovecot
from tests.support.mail import GTUBE, message
from tests.support.smtp import Client

ANN, BOB, FULL, UNKNOWN = (f"{name}@example.test" for name in ("ann", "bob", "full", "unknown"))
QUOTA = "mail_plugins = quota\nplugin {\n  quota = maildir\n  quota_grace = 0\n}\n"


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot({ANN: "", BOB: "", FULL: "userdb_quota_rule=*:bytes=10"}, QUOTA) as server:
        yield server


@pytest.fixture
def daemon(dovecot, tmp_path):
    with Daemon(
        tmp_path, "--lmtp", f"unix:{tmp_path}/lmtp", relay=f"lmtp:unix:{dovecot.lmtp_socket}"
    ) as daemon:
        yield daemon


def copies(dovecot, user, raw):
    return [stored for stored in dovecot.messages(user) if stored.endswith(raw.replace(b"\r\n", b"\n"))]


def test_each_recipient_gets_dovecots_own_answer(dovecot, daemon):
    raw = message(f".dot\nGrüße\n{GTUBE}")
    with Client(daemon.folder / "lmtp", hello="LHLO") as client:
        for _ in range(2):
            assert client.ask("MAIL FROM:<> BODY=8BITMIME RET=FULL SIZE=5").startswith("250")
            answers = [client.ask(f"RCPT TO:<{user}> NOTIFY=NEVER")[:3] for user in (ANN, UNKNOWN, FULL, BOB)]
            assert answers == ["250", "550", "250", "250"]
            client.ask("DATA")
            first = client.ask(raw.replace(b"\n.", b"\n..") + b".")
            assert [first[:3], client.reply()[:3], client.reply()[:3]] == ["250", "552", "250"]
    assert [len(copies(dovecot, user, raw)) for user in (ANN, FULL, BOB)] == [2, 0, 2]
    assert b"\nX-Spam-Flag: YES\n" in copies(dovecot, BOB, raw)[0]


def test_smtp_client_hears_250_only_if_all_have_the_message(dovecot, daemon):
    raw = message("For one with room and one without.")
    with Client(daemon.port) as client:
        assert client.send(message(), recipients=[ANN, BOB]).startswith("250")
        assert client.send(raw, recipients=[ANN, FULL]).startswith("451")
        # The retry is split, so it comes to an end with the true answer for each.
        assert client.send(raw, recipients=[ANN, FULL]).startswith("452 4.5.3")
        client.ask("DATA")
        assert client.ask(raw + b".").startswith("250")
        assert client.send(raw, recipients=[FULL]).startswith("552")
    assert len(copies(dovecot, ANN, raw)) == 1
