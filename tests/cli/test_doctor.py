import contextlib
import re
import shutil
import sqlite3
import subprocess

import pytest

from tests.support.command import MAILGUARD, json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message, train_on_samples
from tests.support.network import free_port
from tests.support.shared import need_root, program
from tests.support.sink import Sink
from tests.support.smtp import send


def problems(*options):
    """(what is wrong, how to mend it) by topic."""
    report = mailguard("doctor", *options, succeed=False).stdout.decode()
    found = re.findall(r"(?m)^PROBLEM (.+?): (.*)\n +To mend: (.*)", report)
    assert len(found) == report.count("PROBLEM")
    return {topic: (fact, remedy) for topic, fact, remedy in found}


def test_sound_installation_then_one_that_has_stopped(tmp_path):
    state = train_on_samples(tmp_path / "state", tmp_path)
    server = {name: f"127.0.0.1:{free_port()}" for name in ("listen", "lmtp", "milter")}
    with Sink() as sink:
        server |= {"spamd": f"unix:{tmp_path}/spamd", "relay": f"127.0.0.1:{sink.port}"}
        with Daemon(tmp_path, relay=sink.port, smtp=False, config={"server": server}) as daemon:
            options = ("--config", daemon.config_file, "--state-dir", state)
            report = mailguard("doctor", *options).stdout.decode()
            swapped = problems(*options, "--milter", server["lmtp"], "--listen", f"localhost:{sink.port}")
    listeners = ["smtp", "lmtp", "milter", "spamd"]
    topics = ["config", "permissions", "store", "training", "history", *listeners, "next hop", "resolver"]
    assert re.findall(r"(?m)^ok +(.+?):", report) == [*topics, "attachments", "pictures"]
    assert list(swapped) == ["smtp", "milter"] and "sink.example.test" in swapped["smtp"][0]
    assert list(problems(*options)) == [*listeners, "next hop"]
    assert not any(command.startswith(b"MAIL") for command in sink.commands)


def test_new_installation_is_told_what_to_teach_and_nothing_is_created(tmp_path):
    listener = ("--listen", f"unix:{tmp_path}/s", "--maildir", tmp_path / "mail")
    findings = json_lines("doctor", "--state-dir", tmp_path / "state", *listener, succeed=False)
    found = {finding["topic"]: finding for finding in findings}
    assert [topic for topic in found if not found[topic]["ok"]] == ["smtp"]
    assert "mailguard serve" in found["smtp"]["remedy"]
    assert "25 more spam and 25 more ham" in found["training"]["fact"]
    assert not list(tmp_path.iterdir())


def test_new_installation_that_runs_has_no_problem(tmp_path):
    with Sink() as sink, Daemon(tmp_path, relay=sink.port) as daemon:
        addresses = ("--listen", f"127.0.0.1:{daemon.port}", "--relay", f"127.0.0.1:{sink.port}")
        findings = json_lines("doctor", "--state-dir", daemon.state_dir, *addresses)
    assert {tuple(finding) for finding in findings} == {("ok", "topic", "fact", "remedy", "record")}
    assert all(finding["ok"] for finding in findings)


@pytest.mark.parametrize("command", ["doctor", "stats"])
@pytest.mark.parametrize("setting", ["starter: true", "starter: false", "scorer: graham"])
def test_an_untrained_site_hears_of_the_starter_only_if_it_has_one(tmp_path, command, setting):
    server = f"server: {{listen: 'unix:{tmp_path}/s', maildir: {tmp_path}/mail}}"
    (tmp_path / "config").write_text(f"state_dir: {tmp_path}/state\n{server}\nfilter: {{{setting}}}")
    said = mailguard(command, "--config", tmp_path / "config", succeed=command == "stats").stdout
    assert b"passes as untrained" in said
    assert (b"unless the starter" in said) == (setting == "starter: true")


def test_bad_config(tmp_path):
    (config := tmp_path / "config").write_text("filter: {spam_abov: 1}")
    assert "spam_abov" in problems("--config", config)["config"][0]


def test_damaged_store_open_listener_and_missing_certificate(tmp_path):
    (tmp_path / "store.sqlite").write_bytes(b"rubbish" * 1000)
    (config := tmp_path / "config").write_text("server: {tls_certificate: absent.pem}")
    found = problems("--config", config, "--state-dir", tmp_path, "--spamd", f"0.0.0.0:{free_port()}")
    assert list(found) == ["store", "certificate", "spamd"] and "trusted_networks" in found["spamd"][0]


def test_remedies_for_permissions_work(tmp_path):
    need_root("to give a folder away")
    (state := tmp_path / "my state").mkdir()
    state.chmod(0o755)
    (state / "left-by-root").touch()
    shutil.chown(state, "nobody")
    options = ("--state-dir", state, "--milter", f"unix:{tmp_path}/absent")
    for _ in range(2):
        subprocess.run(problems(*options)["permissions"][1], shell=True, check=True)
    assert "permissions" not in problems(*options)


def test_lost_store_is_not_taken_for_a_new_site(tmp_path):
    state = train_on_samples(tmp_path / "state", tmp_path)
    for file in state.glob("store.sqlite*"):
        file.unlink()
    found = problems("--state-dir", state, "--milter", f"unix:{tmp_path}/absent")
    assert list(found) == ["store", "milter"] and "mailguard restore" in found["store"][1]


def test_database_out_of_reach_is_one_problem(tmp_path):
    (config := tmp_path / "config").write_text(f"store: {{url: 'postgresql://127.0.0.1:{free_port()}/mail'}}")
    found = problems("--config", config, "--state-dir", tmp_path / "state", "--milter", f"unix:{tmp_path}/s")
    assert list(found) == ["store", "milter"] and "database server" in found["store"][1]


def test_full_disk_is_not_taken_for_damage(tmp_path):
    state = train_on_samples(tmp_path / "state", tmp_path)
    (disk := tmp_path / "disk").mkdir()
    fill = 'mount -t tmpfs -o size=2m none "$1" && cp -a "$2" "$1" && ! cat /dev/zero >"$1/x"; shift 2; "$@"'
    doctor = [*MAILGUARD, "doctor", "--state-dir", disk / "state", "--milter", f"unix:{tmp_path}/absent"]
    done = subprocess.run(
        [program("unshare"), "-rm", "sh", "-c", fill, "-", disk, state, *doctor],
        capture_output=True,
        text=True,
    )
    assert re.findall(r"(?m)^PROBLEM (.+?):", done.stdout) == ["permissions", "milter"], done.stderr
    assert "is full" in done.stdout and "make room" in done.stdout


def test_each_source_that_retrain_could_not_read_is_named(tmp_path):
    (tmp_path / "mail/ann@example.test/Box/cur").mkdir(parents=True)
    (tmp_path / "other/ann@example.test/empty").mkdir(parents=True)
    (tmp_path / "password").write_text("secret")
    (config := tmp_path / "config").write_text(f"""sources:
      - {{maildir: "mail/{{user}}/Box"}}
      - {{path: mail/ann@example.test/Box, label: ham}}
      - {{maildir: "mail/{{user}}/Bxo"}}
      - {{maildir: "other/{{user}}"}}
      - {{path: spma.mbox, label: spam}}
      - {{imap: "127.0.0.1:{free_port()}", login: ann@example.test, password_file: password}}
    """)
    options = ("--config", config, "--state-dir", tmp_path / "state", "--milter", f"unix:{tmp_path}/absent")
    report = mailguard("doctor", *options, succeed=False).stdout.decode()
    assert re.findall(r"(?m)^(\w+) +source: ", report) == ["ok"] * 2 + ["PROBLEM"] * 4
    assert re.findall(r"entry (\d) of sources", report) == list("3456") and "spma.mbox: No such" in report


def test_zeroed_page_of_the_history_is_found(tmp_path):
    with Daemon(tmp_path) as daemon:
        assert send(daemon.port, message()).startswith("250")
    options = ("--state-dir", daemon.state_dir, "--milter", f"unix:{tmp_path}/absent")
    assert "history" not in problems(*options)
    with contextlib.closing(sqlite3.connect(file := daemon.state_dir / "history.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'verdict_texts'")
        [(size,)] = database.execute("PRAGMA page_size")
    with file.open("r+b") as history:
        history.seek((page - 1) * size)
        history.write(bytes(size))
    assert "history" in problems(*options)
