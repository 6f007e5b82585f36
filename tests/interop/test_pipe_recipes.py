"""The real procmail, maildrop and Sieve, on the recipes in the manual."""

import mailbox
import os
import re
import subprocess
import sysconfig
import textwrap

import pytest

from tests.support.dovecot import Dovecot
from tests.support.mail import GTUBE, message, sample, train_on_samples
from tests.support.recipes import printed
from tests.support.shared import PROJECT, program
from tests.support.smtp import Client, verdict_of

ANN = "ann@example.test"
SCRIPTS = sysconfig.get_path("scripts")
FORGED = b"X-Spam-Flag: YES\n"


def recipe(start):
    """The block in the manual that starts so."""
    manual = (PROJECT / "docs/guide/connect.md").read_text()
    return textwrap.dedent(re.search(rf"(?m)^    {start}.*\n(?:    .*\n|\n)+", manual)[0])


def settings(folder, config):
    (folder / "config").write_text(config or f"state_dir: {folder}/state")
    return f'PATH="{SCRIPTS}:/usr/bin"\nMAILGUARD_CONFIG="{folder}/config"\n'


def by_procmail(folder, raw, config=""):
    places = f"MAILDIR={folder}\nDEFAULT={folder}/inbox\nORGMAIL={folder}/inbox\n"
    (folder / "rc").write_text(settings(folder, config) + places + recipe(":0fw"))
    line = b"From sender@example.org  Tue Dec  1 10:00:00 2026\n"
    subprocess.run([program("procmail"), "-m", folder / "rc"], input=line + raw, check=True, timeout=60)


def by_maildrop(folder, raw, config=""):
    (folder / "rc").write_text(f'{settings(folder, config)}DEFAULT="{folder}/Maildir/"\n{recipe("xfilter")}')
    (folder / "rc").chmod(0o600)
    return subprocess.run([program("maildrop"), folder / "rc"], input=raw, cwd=folder, timeout=60).returncode


def test_procmail_files_spam_and_a_failure_loses_nothing(tmp_path):
    by_procmail(tmp_path, message(GTUBE, newline="\n"))
    by_procmail(tmp_path, FORGED + message("first", newline="\n"))
    by_procmail(tmp_path, message("second", newline="\n"), config="filter: [")
    (spam,) = mailbox.mbox(tmp_path / "Junk")
    first, second = mailbox.mbox(tmp_path / "inbox")
    assert spam["X-Mailguard"].startswith("spam;") and spam.get_from().startswith("sender@example.org")
    assert first["X-Mailguard"].startswith("untrained;") and "X-Mailguard" not in second
    assert [one.get_payload().strip() for one in (spam, first, second)] == [GTUBE, "first", "second"]


def test_maildrop_files_spam_and_a_failure_defers(tmp_path):
    inbox = mailbox.Maildir(tmp_path / "Maildir")
    junk, wanted = inbox.add_folder("Junk"), message("X-Spam-Flag: YES", newline="\n")
    assert by_maildrop(tmp_path, message(GTUBE, newline="\n")) == 0
    assert by_maildrop(tmp_path, FORGED + wanted) == 0
    assert by_maildrop(tmp_path, wanted, config="filter: [") == os.EX_TEMPFAIL
    (spam,), (kept,) = ([folder.get_bytes(key) for key in folder.iterkeys()] for folder in (junk, inbox))
    assert (verdict_of(spam), verdict_of(kept)) == ("spam", "untrained") and kept.endswith(wanted)


@pytest.mark.parametrize(("version", "plugins"), [("2.3", "plugin"), ("2.4", "sieve_plugins")])
def test_sieve_scores_with_the_private_store_and_a_failure_loses_nothing(tmp_path, version, plugins):
    dovecot, config = Dovecot({ANN: ""}, version=version), tmp_path / "config"
    config.write_text(f"state_dir: {train_on_samples(tmp_path / 'state', tmp_path)}")
    (script := dovecot.folder / "junk.sieve").write_text(recipe("require"))
    dovecot.config = printed("dovecot", env=dovecot.env)["/etc/dovecot/conf.d/95-mailguard.conf"]
    dovecot.config += recipe("service mailguard") + recipe(plugins)
    for theirs, ours in {
        "/etc/dovecot/mailguard": str(dovecot.folder),
        "/opt/mailguard/bin/mailguard filter": f"{SCRIPTS}/mailguard filter --config {config}",
        "user = mailguard": "user = root",
        "user = vmail": "user = nobody",
    }.items():
        dovecot.config = dovecot.config.replace(theirs, ours)
    spam, ham = sample("spam", 100), sample("ham", 100) + b"meeting agenda notes\r\n" * 20_000
    with dovecot, Client(dovecot.lmtp_port, "LHLO") as client:
        dovecot.run(f"sievec {script}")
        for raw in (spam, b"X-Spam-Flag: YES\r\n" + ham):
            assert client.send(raw, recipients=[ANN]).startswith("250"), dovecot.log
        config.write_text("filter: [")
        assert client.send(b"X-Spam-Flag: YES\r\n" + ham, recipients=[ANN]).startswith("250"), dovecot.log
        filed, kept = dovecot.messages(ANN, ".Junk"), dovecot.messages(ANN)
        assert (len(filed), len(kept)) == (1, 2), dovecot.log
    assert [verdict_of(filed[0]), verdict_of(kept[0])] == ["spam", "ham"] and b"X-Mailguard" not in kept[1]
    for copy, raw in zip(filed + kept, (spam, ham, ham), strict=True):
        assert copy.replace(b"\r\n", b"\n").endswith(raw.replace(b"\r\n", b"\n"))


def test_procmail_can_be_told_to_deliver_nothing_unscanned(tmp_path):
    stop = re.search(r"(?m)^ +:0e\n.*\n", (PROJECT / "docs/guide/rules.md").read_text())[0]
    config = f"state_dir: {tmp_path}/state\nchecks: {{clamav: 'unix:{tmp_path}/none'}}"
    places = f"DEFAULT={tmp_path}/inbox\nORGMAIL={tmp_path}/inbox\n"
    (tmp_path / "rc").write_text(f"{settings(tmp_path, config)}{places}:0fw\n| mailguard filter\n{stop}")
    done = subprocess.run(
        [program("procmail"), "-m", tmp_path / "rc"], input=message(newline="\n"), timeout=60
    )
    assert done.returncode == 75 and not (tmp_path / "inbox").exists()
