import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mailguard
from mailguard.cli.backup import contents, restoring
from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.console.web.secret import read_secret
from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.troubles import troubles
from mailguard.delivery.mailings import open_mailings
from mailguard.learning.following.poll import Poll
from mailguard.learning.training.autolearn.ledger import never_presume
from mailguard.learning.training.trainer import open_trainer
from mailguard.records.history.database import Query, open_history
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import Sharer
from mailguard.services.release import release
from mailguard.services.senders import add_entry
from mailguard.store.db.copying import tables_of
from mailguard.store.db.database import NoStoreError, statements
from mailguard.store.db.opening import open_database
from mailguard.store.schema import MIGRATIONS
from mailguard.store.throttle.table import SUSPENDED, open_throttle
from tests.support.actors import admin
from tests.support.command import MAILGUARD
from tests.support.held import hold
from tests.support.mail import sample
from tests.support.shared import program
from tests.support.site import Site

DAY = 86400
ANN, BOB = "ann@example.test", "bob@example.test"


def busy(site):
    site.trained(6).record(sample("ham", 50), sample("spam", 51), recipients=(ANN,))
    add_entry(admin(site.config), "block", "pest@example.org", ANN)
    never_presume(site.config, [b"forgotten"])
    with open_throttle(site.config) as table, table.writing():
        table.add(SUSPENDED, ["thief"])
    with open_mailings(site.config) as mailings, mailings.database.writing():
        mailings.database.insert("link_keys", "person, secret, used_at", [(ANN, "key", 0)])
    hold(site.state, ANN, BOB)
    if site.url:
        Sharer(site.config).share()
    hold(site.state, BOB)
    read_secret(site.state)
    return site


def everything(site):
    found = {}
    for name, steps in {"store": MIGRATIONS, **contents.DATABASES}.items():
        with (
            contextlib.suppress(NoStoreError),
            contextlib.closing(open_database(site.config, name, False)) as database,
        ):
            for table in tables_of(steps).keys() - {"meta"}:
                if rows := database.query(f"SELECT * FROM {table}"):
                    found[name, table] = sorted(rows)
    quarantine = Quarantine(site.config)
    for held in quarantine.search(HeldQuery())[0]:
        found[held.id] = held.holds, quarantine.read(held.id)[1]
    return found


def test_a_new_host_of_either_kind_becomes_the_same_site(tmp_path, new_site):
    old = busy(new_site(tmp_path / "old"))
    assert back_up(old.config, file := tmp_path / "backup") == contents.Contents(12, 2, 2)
    assert file.stat().st_mode & 0o077 == 0
    for new in (new_site(tmp_path / "alike"), Site(tmp_path / "sqlite")):
        read_secret(new.state)
        assert restore(new.config, file, replace=False) == contents.Contents(12, 2, 2)
        assert restore(new.config, file, replace=True) == contents.Contents(12, 0, 0)
        assert everything(new) == everything(old)
        assert (new.scores(), read_secret(new.state)) == (old.scores(), read_secret(old.state))


def test_no_database_is_forgotten():
    opened = set()
    for path in Path(mailguard.__file__).parent.rglob("*.py"):
        for name in re.findall(
            r'open_(?:database|migrated)\(\w+, ("\w+"|[A-Z_]+),', text := path.read_text()
        ):
            opened.add(name.strip('"') if '"' in name else re.search(f'{name} = "(.+)"', text)[1])
    assert opened == {"store", *contents.DATABASES}


def test_a_table_that_is_added_later_is_included(tmp_path, monkeypatch):
    steps = [statements("CREATE TABLE pets (name TEXT, owner TEXT, PRIMARY KEY (owner, name))")]
    monkeypatch.setattr("mailguard.store.store.MIGRATIONS", steps := [*MIGRATIONS, *steps])
    for module in ("cli.backup.writing", "cli.backup.restoring", "learning.training.backup"):
        monkeypatch.setattr(f"mailguard.{module}.MIGRATIONS", steps)
    old, new = Site(tmp_path / "old").trained(1), Site(tmp_path / "new")
    with contextlib.closing(open_database(old.config, "store", False)) as database, database.writing():
        database.insert("pets", "name, owner", [(f"cat {n}", "ann") for n in range(600)])
    back_up(old.config, tmp_path / "backup")
    restore(new.config, tmp_path / "backup", replace=False)
    with contextlib.closing(open_database(new.config, "store", False)) as database:
        assert database.query("SELECT count(*) FROM pets") == [(600,)]


def test_sources_are_read_on_from_where_they_were_at_the_backup(tmp_path):
    (folder := tmp_path / "ham").mkdir()
    old, new = (Site(tmp_path / name, sources=[{"path": str(folder), "label": "ham"}]) for name in "ab")

    def poll(site):
        with open_trainer(site.config) as trainer:
            (one := Poll(trainer, print)).learn_paths(lambda _: None)
        return one.result.outcome.new, one.result.outcome.known

    (folder / "1.eml").write_bytes(sample("ham", 1))
    assert poll(old) == (1, 0)
    back_up(old.config, tmp_path / "backup")
    (folder / "2.eml").write_bytes(sample("ham", 2))
    assert poll(old) == (1, 0)
    for site in (new, old):
        restore(site.config, tmp_path / "backup", replace=True)
        assert poll(site) == (1, 0)


def test_restored_mail_is_held_for_its_full_time_again(tmp_path, new_site):
    old, new = Site(tmp_path / "old"), new_site(tmp_path / "new")
    mail_id = hold(old.state, ANN, at=time.time() - 50 * DAY)
    back_up(old.config, tmp_path / "backup")
    restore(new.config, tmp_path / "backup", replace=False)
    (quarantine := Quarantine(new.config)).expire(Horizon(time.time() - DAY))
    assert quarantine.read(mail_id)[0].expires.timestamp() > time.time() + DAY
    quarantine.expire(Horizon(time.time() + DAY))
    assert quarantine.count() == 0


def test_going_back_undoes_no_release_renewal_or_resumption(tmp_path, new_site):
    site = busy(new_site(tmp_path / "site", server={"maildir": str(tmp_path / "inbox")}))
    gone, partly, unrecorded, lost = (hold(site.state, ANN, BOB) for _ in range(4))
    erased = hold(site.state, "cy@example.test")
    for mail_id in (gone, partly):
        site.record(sample("spam", 1), id=mail_id, recipients=(ANN, BOB))
    with open_history(site.config) as history, history.database.writing():
        history.database.query("UPDATE fates SET status = 'quarantined'")
    back_up(site.config, tmp_path / "backup")
    release(admin(site.config), gone)
    release(admin(site.config), partly, ANN)
    release(admin(site.config), unrecorded)
    (quarantine := Quarantine(site.config)).erase(lambda _, to: to == "cy@example.test")
    assert not quarantine.has(erased)
    # Neither the quarantine nor the history knows how this one left.
    (site.state / "quarantine" / lost).unlink(missing_ok=True)
    secret = read_secret(site.state, renew=True)
    with open_throttle(site.config) as table, table.writing():
        table.remove(SUSPENDED, ["thief"])
    for _ in range(2):
        restore(site.config, tmp_path / "backup", replace=True)
        assert not any(map(quarantine.has, (gone, unrecorded, erased)))
        assert quarantine.read(partly)[0].recipients == [BOB]
        assert all(one.maybe_delivered for one in quarantine.read(lost)[0].holds)
        assert read_secret(site.state) == secret
        assert ("throttle", "entries") not in everything(site)


def test_a_restore_that_fails_late_changes_nothing(tmp_path, new_site, monkeypatch):
    back_up(busy(Site(tmp_path / "old")).config, tmp_path / "backup")
    before = everything(new := new_site(tmp_path / "new").trained(2))
    monkeypatch.setattr(restoring, "_ROOM_TO_COMMIT", 2**60)
    with pytest.raises(OSError, match="Too little"):
        restore(new.config, tmp_path / "backup", replace=True)
    assert (everything(new), troubles(new.state)) == (before, [])


def test_a_restore_that_is_cut_off_says_so_until_it_is_repeated(tmp_path, monkeypatch):
    back_up((old := busy(Site(tmp_path / "old"))).config, tmp_path / "backup")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(restoring, "_restore_files", lambda *_: sys.exit())
        restore((new := Site(tmp_path / "new")).config, tmp_path / "backup", replace=False)
    assert "restore" in troubles(new.state)[0]
    restore(new.config, tmp_path / "backup", replace=False)
    assert (everything(new), troubles(new.state)) == (everything(old), [])
    assert read_secret(new.state) == read_secret(old.state)


def test_a_changed_byte_in_held_mail_is_noticed(tmp_path):
    hold((old := Site(tmp_path / "old")).state, ANN, subject="Original")
    back_up(old.config, file := tmp_path / "backup")
    file.write_bytes(file.read_bytes().replace(b"Original", b"Originel"))
    with pytest.raises(MailguardError, match=r"not a usable backup: held/\w+ is damaged"):
        restore(Site(tmp_path / "new").config, file, replace=False)


def test_a_damaged_history_does_not_cost_the_rest_and_is_replaced(tmp_path):
    before = everything(site := busy(Site(tmp_path / "site")))
    back_up(site.config, tmp_path / "good")
    (site.state / "history.sqlite").write_bytes(b"rubbish" * 1000)
    written = back_up(site.config, tmp_path / "backup")
    assert (written.lessons, written.held, len(written.left_out)) == (12, 2, 1)
    restore(site.config, tmp_path / "good", replace=True)
    assert everything(site) == before


@pytest.mark.parametrize("was_killed", [False, True])
@pytest.mark.parametrize(
    "fault", ['! cat /dev/zero >"$0/ballast"', 'mount -o remount,bind,ro "$0"'], ids=["full", "read-only"]
)
def test_a_state_directory_that_takes_no_writes_is_backed_up(tmp_path, fault, was_killed):
    site = busy(Site(tmp_path / "site"))
    if was_killed:
        # The change is then only in the database's log.
        script = "import os, sqlite3, sys; (d := sqlite3.connect(sys.argv[1])).executescript(sys.argv[2])"
        script += "; os._exit(0)"
        sql = "UPDATE verdicts SET subject = 'Latest'"
        subprocess.run([sys.executable, "-c", script, site.state / "history.sqlite", sql], check=True)
        (site.state / "history.sqlite-shm").unlink()
    (disk := tmp_path / "disk").mkdir()
    prepare = f'mount -t tmpfs -o size=8m none "$0" && cp -a "$1" "$0" && {fault} && shift && "$@"'
    backup = [*MAILGUARD, "backup", "--state-dir", disk / "state", tmp_path / "backup"]
    subprocess.run([program("unshare"), "-rm", "sh", "-c", prepare, disk, site.state, *backup], check=True)
    restore((new := Site(tmp_path / "new")).config, tmp_path / "backup", replace=False)
    assert everything(new) == everything(site)
    with open_history(new.config) as history:
        assert (history.search(Query())[0].subject == "Latest") == was_killed
