import contextlib
import os
import sqlite3
import subprocess
import sys
import threading

import pytest

from mailguard.core.clock import Horizon
from mailguard.core.troubles import troubles
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.recording import write_rows
from mailguard.records.history.retention import erase_person, expire_history
from mailguard.server.daemon.expiry import expire_mail
from tests.support.mail import sample
from tests.support.shared import program
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"
PAGE = 16384


def filled(site, count, text_bytes=100):
    models = [site.history_rows(sample("ham", 1), recipients=(one,)) for one in (ANN, BOB)]
    batch = []
    for number in range(count):
        rows, mail_id = models[number % 2], f"{number:020x}"
        verdict = mail_id, 1000 * (number + 1), *rows.verdict[2:-1], text_bytes
        text = mail_id, os.urandom(text_bytes), b"", 1
        batch.append(rows._replace(verdict=verdict, fates=[(mail_id, *rows.fates[0][1:])], text=text))
    write_rows(site.config, batch)
    return site


def zero_a_page(site, name):
    """The root of an index, and a leaf in the middle of a table."""
    with contextlib.closing(sqlite3.connect(path := site.state / "history.sqlite")) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name])
    with open(path, "r+b") as file:
        if name == "verdicts":
            page = file.read().index(b"%020x" % 200 + b"\x03") // PAGE + 1
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


def count(site, **query):
    with open_history(site.config) as history:
        history.database.check_integrity()
        return history.count(Query(**query))


@pytest.mark.parametrize("name", ["verdicts", "verdicts_by_time", "fates"])
def test_expiry_and_erasure_get_past_a_zeroed_page(tmp_path, name):
    expiring, erasing = (filled(Site(tmp_path / one), 400) for one in "ab")
    zero_a_page(expiring, name)
    zero_a_page(erasing, name)
    expire_history(expiring.config, Horizon(300.5))
    assert (count(expiring), count(expiring, since=301)) == (100, 100)
    erased = erase_person(erasing.config, ANN)
    assert min(erased, count(erasing, text=BOB)) >= (150 if name == "verdicts" else 200)
    assert not any(ANN.encode() in path.read_bytes() for path in erasing.state.glob("history*"))


def test_a_history_of_version_5_that_is_too_damaged_to_migrate_is_salvaged(tmp_path):
    site = filled(Site(tmp_path), 400)
    with contextlib.closing(sqlite3.connect(site.state / "history.sqlite")) as database:
        database.executescript(
            "ALTER TABLE verdicts RENAME grounds TO checks;"
            "ALTER TABLE verdicts RENAME unscored_digest TO taught;"
            "ALTER TABLE verdict_texts RENAME kept TO passages; PRAGMA user_version = 5"
        )
    zero_a_page(site, "verdicts")
    expire_history(site.config, Horizon(0))
    assert 300 < count(site) < 400


def test_the_daemon_finds_damage_that_expiry_would_not_meet(tmp_path):
    zero_a_page(site := filled(Site(tmp_path, history={"days": 30}), 400), "verdict_texts")
    expire_history(site.config, Horizon(0), thorough=True)
    assert count(site) == 400


def test_health_says_so_while_the_history_cannot_be_expired(tmp_path):
    site, stop = filled(Site(tmp_path), 2), threading.Event()
    stop.set()
    (path := site.state / "history.sqlite").rename(moved := tmp_path / "moved")
    path.symlink_to(moved)
    expire_mail(site.config, stop)
    assert troubles(site.state) == ["the history cannot be expired or repaired; the log says why"]
    moved.replace(path)
    expire_mail(site.config, stop)
    assert troubles(site.state) == []


@pytest.mark.slow
def test_a_lower_limit_frees_a_tight_disk(tmp_path):
    site = filled(Site(tmp_path / "site"), 2000, text_bytes=10_000)
    room = (site.state / "history.sqlite").stat().st_size + 2**20
    (disk := tmp_path / "disk").mkdir()
    tight = Site(tmp_path / "tight", state_dir=str(disk / "state"), history={"max_bytes": 10_000_000})
    script = (
        "import pathlib, sys; from mailguard.config import load_config; "
        "from mailguard.records.history import retention; "
        "retention.expire_history(load_config(pathlib.Path(sys.argv[1])), retention.Horizon(0))"
    )
    shell = f'mount -t tmpfs -o size={room} none "$0" && cp -a "$1" "$0"'
    shell += ' && "$2" -c "$3" "$4" && cp -a "$0/state" "$5"'
    arguments = (
        disk,
        site.state,
        sys.executable,
        script,
        tight.file,
        (after := Site(tmp_path / "after")).state,
    )
    subprocess.run([program("unshare"), "-rm", "sh", "-c", shell, *arguments], check=True)
    assert count(after) == 1000
    assert (after.state / "history.sqlite").stat().st_size < 0.55 * room
