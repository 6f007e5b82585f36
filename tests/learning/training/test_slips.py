"""Slips on the command line get a clear answer and cost nothing."""

import gzip
import os

import pytest

from tests.support.command import json_lines, mailguard
from tests.support.mail import message, write_samples


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_wildcard_after_a_label_is_explained(tmp_path, command):
    files = sorted(write_samples(tmp_path / "mail", "spam", range(2)).iterdir())
    done = mailguard(command, "--state-dir", tmp_path / "state", "--spam", *files, succeed=False)
    assert f"{files[1]} has no label".encode() in done.stderr
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("command", ["backup", "export"])
def test_a_copy_replaces_an_older_one_but_not_mail_or_a_store(tmp_path, command):
    state = "--state-dir", tmp_path / "state"
    mailguard("train", *state, "--ham", "-", stdin=message())
    for _ in range(2):
        mailguard(command, *state, tmp_path / "copy")
    (box := tmp_path / "box.gz").write_bytes(mail := gzip.compress(b"From a@example.org\n" + message()))
    assert b"holds mail" in mailguard(command, *state, box, succeed=False).stderr
    assert box.read_bytes() == mail
    mailguard("train", "--state-dir", other := tmp_path / "other", "--spam", box)
    assert b"a live database" in mailguard(command, *state, other / "store.sqlite", succeed=False).stderr
    assert json_lines("stats", "--state-dir", other)[0]["spam"] == 1


def test_a_user_may_come_with_a_name(tmp_path):
    user = "--user", "Ann Other <Ann@example.org>"
    done = mailguard("train", "--state-dir", tmp_path, *user, "--ham", "-", stdin=message())
    assert b"0 and 1 for ann@example.org." in done.stdout


def test_a_client_must_be_an_address(tmp_path):
    (config := tmp_path / "config.yaml").write_text("people: {deny: ['2001:db8::/32']}")
    check = "check", "--config", config, "--state-dir", tmp_path, "-", "--client"
    assert json_lines(*check, "[2001:db8::1]", stdin=message())[0]["verdict"] == "spam"
    assert b"expected an IP address" in mailguard(*check, "mx.example.org", succeed=False).stderr


def test_the_store_is_not_taken_for_an_empty_state_directory(tmp_path):
    mailguard("train", "--state-dir", tmp_path, "--ham", "-", stdin=message())
    assert b"not a file" in mailguard("stats", "--state-dir", tmp_path / "store.sqlite", succeed=False).stderr


def test_a_subfolder_that_is_named_too_is_not_called_skipped(tmp_path):
    for number, folder in enumerate(("", ".Junk", ".Old")):
        write_samples(tmp_path / "Maildir" / folder / "cur", "ham", [number])
    labels = "--ham", "Maildir", "--spam", "./Maildir/.Junk/"
    done = mailguard("train", "--state-dir", "state", *labels, cwd=tmp_path)
    assert b".Old: a subfolder" in done.stderr
    assert b".Junk" not in done.stderr


def test_a_terminal_without_the_script_gets_escapes():
    done = mailguard("tokens", "-", stdin=message("да"), env={**os.environ, "PYTHONIOENCODING": "latin-1"})
    assert rb"\u0434\u0430" in done.stdout.splitlines()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("filter: {spam_above: 0.5, ham_below: 0.8}", b"ham_below (0.8) to be at most spam_above (0.5)"),
        ("people: {recipients: {example.org: {spam_above: 0.5, ham_below: 0.8}}}", b"ham_below (0.8)"),
        ("people: {aliases: {ann@example.org: }}", b"an address on each side of ann@example.org"),
        ("filter: {spam_above: 0.2}", b""),
    ],
)
def test_config_check_takes_a_file_and_finds_settings_at_odds(tmp_path, text, cause):
    (config := tmp_path / "config.yaml").write_text(text)
    done = mailguard("config", "check", config, succeed=not cause)
    assert cause in done.stderr
    assert bytes(config) in done.stdout + done.stderr
