"""A real Exim's `spam` condition, on the lines that `mailguard setup exim` prints."""

import shutil
import tempfile

import pytest

from tests.support.daemon import Daemon
from tests.support.exim import Exim
from tests.support.mail import GTUBE, message, sample, train_on_samples
from tests.support.network import free_port
from tests.support.recipes import printed
from tests.support.smtp import verdict_of

FORGED = b"X-Spam-Flag: YES\r\nx-mailguard: ham\r\nX-SPAM-FLAG: YES\r\n"
SPAM, HAM = sample("spam", 100), sample("ham", 100)
LIMITS = {"limits": {"message_bytes": 100_000}}


def exim_for(*options):
    return Exim(*printed("exim", *options).values())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("exim"), free_port()
    train_on_samples(folder / "state", folder)
    with Daemon(folder, "--spamd", f"127.0.0.1:{port}", smtp=False, config=LIMITS) as daemon:
        daemon.spamd = port
        yield daemon


@pytest.fixture
def exim(daemon):
    daemon.reload(LIMITS)
    with exim_for("--config", daemon.config_file, "--spamd", f"127.0.0.1:{daemon.spamd}") as exim:
        yield exim


@pytest.mark.parametrize(("raw", "verdict"), [(SPAM, "spam"), (HAM, "ham")], ids=["spam", "ham"])
def test_our_headers_replace_forged_ones(exim, raw, verdict):
    _, queued = exim.send(FORGED + raw)
    ours = queued.partition(b"Received: ")[0].splitlines()
    names = [b"X-Mailguard", *[b"X-Spam-Flag"] * (verdict == "spam"), b"X-Spam-Status"]
    assert sorted(line.partition(b":")[0] for line in ours) == names and verdict_of(queued) == verdict
    assert queued.lower().count(b"x-mailguard") + queued.lower().count(b"x-spam-") == len(names)
    assert queued.endswith(raw.partition(b"\r\n\r\n")[2].replace(b"\r\n", b"\n"))


def test_rejects_by_our_cutoff_but_not_senders_who_logged_in(daemon, exim):
    daemon.reload({"filter": {"reject_above": 0.99}})
    assert exim.send(message(GTUBE))[0] == "550 5.7.1 Message rejected as spam"
    assert exim.send(HAM)[0].startswith("250")
    _, queued = exim.send(FORGED + message(GTUBE), log_in=True)
    assert b"x-spam" not in queued.lower()


def test_mail_over_our_limit_passes_unscored(exim):
    assert b"x-spam" not in exim.send(FORGED + message("long\n" * 30_000))[1].lower()


def test_mail_is_deferred_while_we_are_down():
    with exim_for("--spamd", f"127.0.0.1:{free_port()}") as exim:
        assert exim.send(HAM)[0].startswith("451")


def test_rules_written_for_spamassassin_keep_their_meaning(daemon):
    rule = "deny spam = nobody\n condition = ${if >={$spam_score_int}{50}}\n message = $spam_action"
    with Exim(f"spamd_address = 127.0.0.1 {daemon.spamd}", rule) as exim:
        assert exim.send(SPAM)[0] == "550 reject"
        assert exim.send(HAM)[0].startswith("250")


def test_unix_socket(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        listener, config = ("--spamd", f"unix:{folder}/spamd"), {"server": {"socket_owner": "Debian-exim"}}
        with exim_for(*listener) as exim, Daemon(tmp_path, *listener, smtp=False, config=config):
            shutil.chown(folder, "Debian-exim")
            assert verdict_of(exim.send(message(GTUBE))[1]) == "spam"
