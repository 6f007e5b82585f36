import json
import os
import pty
import stat
import subprocess

import pytest

from tests.support.command import MAILGUARD, json_lines, mailguard
from tests.support.mail import GTUBE, message, sample, train_on_samples, write_samples
from tests.support.shared import need_root, read_index


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("trained")
    return train_on_samples(scratch / "state", scratch)


def test_train_names_the_store_and_what_is_still_needed(tmp_path):
    done = mailguard("train", "--state-dir", tmp_path, "--spam", "-", stdin=sample("spam", 1))
    assert str(tmp_path / "store.sqlite") in done.stdout.decode()
    assert b"24 more spam and 25 more ham" in done.stdout


def test_reading_commands_create_nothing(tmp_path):
    state = tmp_path / "state"
    assert json_lines("check", "--state-dir", state, "-", stdin=message())[0]["verdict"] == "untrained"
    assert json_lines("stats", "--state-dir", state)[0]["words"] == 0
    assert not state.exists()


def test_gtube_is_spam_untrained(tmp_path):
    [line] = json_lines("check", "--state-dir", tmp_path, "-", stdin=message(GTUBE))
    assert line == {"source": "-", "verdict": "spam", "score": 1.0}


def test_check_names_each_message_of_an_mbox(state, tmp_path):
    envelope = b"From a@example.org Tue Dec  1 10:00:00 2026\n"
    (box := tmp_path / "box").write_bytes(
        b"".join(envelope + sample(c, 99, "\n") + b"\n" for c in ("ham", "spam"))
    )
    lines = json_lines("check", "--state-dir", state, box)
    assert [(line["source"], line["verdict"]) for line in lines] == [
        (f"{box}#1", "ham"),
        (f"{box}#2", "spam"),
    ]


def test_a_message_scores_the_same_alone_and_among_others(state, tmp_path):
    folder = write_samples(tmp_path / "mail", "spam", range(100, 110))
    together = json_lines("check", "--state-dir", state, folder)
    assert json_lines("check", "--state-dir", state, together[4]["source"]) == [together[4]]


def test_check_reports_the_messages_before_a_missing_path(state, tmp_path):
    folder = write_samples(tmp_path / "mail", "spam", [100])
    done = mailguard("check", "--state-dir", state, folder, tmp_path / "absent", succeed=False)
    assert done.stdout.startswith(b"spam")
    assert b"absent: No such file" in done.stderr


def test_a_bad_path_teaches_nothing(tmp_path):
    spam = write_samples(tmp_path / "spam", "spam", range(3))
    done = mailguard("train", "--state-dir", tmp_path, "--spam", spam, "--ham", "absent", succeed=False)
    assert b"absent: No such file" in done.stderr
    assert json_lines("stats", "--state-dir", tmp_path)[0]["spam"] == 0


def test_words_lists_and_looks_up(state):
    [telling] = json_lines("words", "--state-dir", state, "--top", 40)
    assert "casino" in [word["word"] for word in telling["spam"]]
    assert "agenda" in [word["word"] for word in telling["ham"]]
    [found] = json_lines("words", "--state-dir", state, "from:sender", "unheard")
    counts = [(word["word"], word["spam"], word["ham"]) for word in found["words"]]
    assert counts == [("from:sender", 40, 40), ("unheard", 0, 0)]


def test_a_word_is_kept_as_text_only_once_three_lessons_hold_it(tmp_path):
    for number in range(3):
        assert not any(b"opensesame" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
        mailguard("train", "--state-dir", tmp_path, "--spam", "-", stdin=message(f"opensesame {number}"))
    [telling] = json_lines("words", "--state-dir", tmp_path, "--top", 100)
    assert "opensesame" in [word["word"] for word in telling["spam"]]


@pytest.mark.parametrize("command", ["check", "explain", "tokens"])
def test_mail_cannot_steer_the_terminal(state, tmp_path, command):
    (file := tmp_path / "a\x1b[2J.eml").write_bytes(
        message("a\x1b[2Jb \x9b \u202eevil", "=?utf-8?q?=1B=07?=")
    )
    output = mailguard(command, "--state-dir", state, file).stdout.decode()
    assert output.replace("\n", "").isprintable()


def test_the_store_is_private_whatever_the_umask(tmp_path):
    mailguard("train", "--state-dir", tmp_path / "state", "--ham", "-", stdin=message(), umask=0)
    made = [tmp_path / "state", *(tmp_path / "state").rglob("*")]
    assert len(made) > 4
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o600, 0o700}


def test_root_leaves_the_files_to_the_service(tmp_path):
    need_root("to give files away")
    (state := tmp_path / "state").mkdir()
    os.chown(state, 4321, 4321)
    folder = write_samples(tmp_path / "mail", "ham", range(12))
    (config := tmp_path / "config.yaml").write_text(
        json.dumps({"sources": [{"path": "mail", "label": "ham"}]})
    )
    backup = tmp_path / "backup"
    for command in (
        ["retrain"],
        ["train", "--spam", folder],
        ["backup", backup],
        ["forget", folder],
        ["restore", backup],
        ["check", folder],
    ):
        mailguard(*command, "--state-dir", state, "--config", config)
        assert {(path.stat().st_uid, path.stat().st_gid) for path in state.rglob("*")} == {(4321, 4321)}


def test_several_trainers_at_once_lose_nothing(tmp_path):
    folders = [write_samples(tmp_path / str(n), "spam", range(10 * n, 10 * n + 20)) for n in range(4)]
    command = [*MAILGUARD, "train", "--state-dir", tmp_path / "state", "--spam"]
    trainers = [subprocess.Popen([*command, folder], stdout=subprocess.DEVNULL) for folder in folders]
    assert [trainer.wait() for trainer in trainers] == [0] * 4
    assert b"its 50 lessons" in mailguard("store", "verify", "--state-dir", tmp_path / "state").stdout


def test_long_work_draws_a_progress_bar_on_a_terminal(tmp_path, corpus):
    folder = read_index(corpus("spamassassin"))[0][1].parent
    terminal, end = pty.openpty()
    command = [*MAILGUARD, "train", "--state-dir", tmp_path, "--ham", folder]
    subprocess.run(command, stderr=end, stdout=subprocess.DEVNULL, check=True)
    os.close(end)
    assert b"Learning  [" in os.read(terminal, 4096)
    os.close(terminal)


def test_shell_completion_offers_commands_and_options():
    def offered(*words):
        asked = {"_MAILGUARD_COMPLETE": "bash_complete", "COMP_CWORD": str(len(words))}
        return mailguard(env={**os.environ, **asked, "COMP_WORDS": " ".join(["mailguard", *words])}).stdout

    assert offered("tra") == b"plain,train\n"
    assert offered("train", "--sp") == b"plain,--spam\n"


def test_a_file_is_no_state_directory(tmp_path):
    (file := tmp_path / "file").touch()
    done = mailguard("train", "--state-dir", file, "--ham", "-", stdin=message(), succeed=False)
    assert f"{file}: expected a folder".encode() in done.stderr
