"""Each fault: it is caused, seen to bite, and put right as an administrator would."""

import contextlib
import fcntl
import os
import signal
import socket
import sqlite3
import struct
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mailguard.store.snapshot import read_manifest
from tests.soak import service_faults
from tests.soak.hop import MANNERS, STAGES
from tests.soak.ledger import SPAM
from tests.soak.patience import wait_until
from tests.soak.rig import POSTGRESQL, SQLITE, STORES
from tests.soak.surroundings import DNS_MANNERS
from tests.support.network import is_listening
from tests.support.smtp import Client, stuffed

NOBODY, HOUSEKEEPER, WORKERS = range(3)


class Fault(NamedTuple):
    cause: Callable
    ends: int = NOBODY
    """Which processes may not outlive it."""
    weight: float = 1
    """How often it is drawn. Those that take long are rare."""
    stores: tuple = STORES
    needs_scanner: bool = False


def kill_worker(rig):
    _kill_until_missed(rig, lambda: rig.chance.choice(rig.daemon.roles()[1]))


def kill_housekeeper(rig):
    _kill_until_missed(rig, lambda: rig.daemon.roles()[0])
    rig.daemon.roles()


def _kill_until_missed(rig, choose):
    """One that was on its way out, as after a reload, is not missed."""
    before = len(rig.daemon.remarks)

    def kill():
        with contextlib.suppress(ProcessLookupError):
            os.kill(choose(), signal.SIGKILL)
        with contextlib.suppress(AssertionError):
            return wait_until(lambda: "killed by signal 9" in "".join(rig.daemon.remarks[before:]), seconds=3)

    wait_until(kill, "the log to tell of a killed process")


def kill_daemon(rig):
    rig.daemon.kill()
    wait_until(lambda: not is_listening(rig.daemon.port), "the port to close")
    rig.start()


def kill_supervisor(rig):
    rig.daemon.process.kill()
    rig.daemon.process.wait()
    wait_until(lambda: not rig.daemon.survivors(), "the orphans to end")
    rig.start()


def terminate(rig):
    rig.stop()
    rig.start()


def reload_good(rig):
    rig.reload(rig.settings())


def reload_bad(rig):
    for text in ("filter: [", "filter: {quarantine_above: 7}", "server: {tls_certificate: /no/such/file}"):
        rig.reload(text, "the old settings stay in force")
        rig.expect_service()
    rig.daemon.write_config(rig.settings())


def hop_fails(manner, stage, rig):
    with rig.hop.failing(manner, stage):
        rig.expect("next hop faults", times=3 if manner == "stalls" else 6)


def hop_is_down(rig):
    rig.hop.stop()
    rig.expect("turned away", times=12)
    rig.hop.start()


def clients_vanish(rig):
    for attempt in range(8):
        # Holding, unlike relaying, goes on when the client has gone.
        number, raw = rig.ledger.compose(SPAM if attempt % 4 < 2 else None)
        rig.ledger.abandoned.add(number)
        with contextlib.suppress(OSError), Client(rig.daemon.port) as client:
            if client.begin().startswith("354"):
                data = stuffed(raw)
                client.write(data[: -attempt - 1 if attempt < 5 else rig.chance.randrange(len(data))])
                rig.ledger.note("vanished")
            if attempt % 2:
                client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def state_disk(condition, rig):
    lessons = rig.new_lessons(20)
    with getattr(rig.disks["state directory"], condition)():
        learned = rig.finish(rig.spawn("train", *lessons))
        rig.expect_service()
    rig.check_store(40 if learned or "saved" in rig.said else 0)


def quarantine_disk(condition, rig):
    with getattr(rig.disks["quarantine"], condition)():
        rig.expect("turned away", times=6)


def maildir_disk(condition, rig):
    rig.reload(rig.settings(maildir=str(rig.daemon.maildir)))
    rig.expect("relayed", times=20)
    with getattr(rig.disks["Maildir"], condition)():
        rig.expect("turned away", times=6)
    rig.expect("relayed", times=20)
    rig.reload(rig.settings())


def log_disk_is_full(rig):
    rig.stop()
    path = rig.disks["log"].path / "log"
    with path.open("wb") as log:
        rig.daemon.launch(log)
    rig.expect_service()
    with rig.disks["log"].full():
        rig.expect("passed on", times=60)
        os.kill(rig.daemon.roles()[1][0], signal.SIGKILL)
        rig.expect_service()
        rig.daemon.roles()
    wait_until(lambda: b"could not be written" in path.read_bytes(), "the log to tell of its gap")
    terminate(rig)


def log_is_not_read(rig):
    with rig.daemon.logging("could not be written"):
        rig.daemon.reading.clear()
        # Twice what a pipe holds.
        rig.expect("passed on", times=700)
        rig.daemon.reading.set()


def log_is_closed(rig):
    rig.daemon.close_log = True
    rig.expect("passed on", times=20)
    terminate(rig)


def store_is_locked(rig):
    lessons = rig.new_lessons(2)
    with contextlib.closing(sqlite3.connect(rig.state / "store.sqlite", timeout=30)) as other_program:
        other_program.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        trainer = rig.spawn("train", *lessons)
        rig.expect("passed on", times=50)
        assert trainer.poll() is None, "train did not wait for the lock"
    assert rig.finish(trainer), rig.said
    rig.check_store(4)


def store_is_lost(damage, rig):
    backup = rig.folder / "backup"
    rig.run("backup", backup)
    with rig.daemon.logging("scoring with the last snapshot"):
        damage(rig, rig.state / "store.sqlite")
    assert not rig.finish(rig.spawn("train", *rig.new_lessons(1))), "train made do without the store"
    rig.expect_service()
    rig.run("restore", "--replace", backup)
    rig.check_store(0)


def delete(_rig, path):
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink(missing_ok=True)


def overwrite(rig, path):
    with path.open("r+b") as file:
        file.write(rig.chance.randbytes(path.stat().st_size))


def truncate(_rig, path):
    os.truncate(path, 0)


def swap_classes(_rig, path):
    """The worst that damage could do to a table: it stays well formed, and says the opposite."""
    with path.open("r+b") as file:
        rows = struct.unpack("=2Q", file.read(16))[1]
        file.seek(-20 * rows, os.SEEK_END)
        counts = struct.iter_unpack("=5i", file.read())
        file.seek(-20 * rows, os.SEEK_END)
        file.write(b"".join(struct.pack("=5i", b, a, d, c, -e) for a, b, c, d, e in counts))


def snapshot_is_damaged(damage, rig):
    folder = rig.state / "snapshot"
    table = folder / next(iter(read_manifest(folder).layers[""].files))
    damage(rig, table)
    wait_until(lambda: not table.exists(), "the table to be replaced")


def manifest_is_damaged(rig):
    manifest = rig.state / "snapshot/manifest.json"
    overwrite(rig, manifest)
    wait_until(lambda: manifest.read_bytes().startswith(b'{"version"'), "the manifest to be replaced")


def train_is_killed(rig):
    lessons = rig.new_lessons(150)
    trainer = rig.spawn("train", *lessons)
    with open(rig.state / "store.lock") as lock, contextlib.suppress(BlockingIOError):
        while trainer.poll() is None:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(lock, fcntl.LOCK_UN)
            time.sleep(0.002)
    time.sleep(rig.chance.uniform(0, 0.03))
    trainer.kill()
    trainer.communicate()
    rig.traffic.commands.discard(trainer)
    before = rig.lessons
    rig.check_store(0, 300)
    if rig.lessons == before:
        rig.ledger.note("trainings undone")
    rig.run("train", *lessons)
    rig.check_store(before + 300 - rig.lessons)


def several_trainers(rig):
    shared = rig.new_lessons(10)
    for trainer in [rig.spawn("train", *shared, *rig.new_lessons(count)) for count in (1, 4, 25)]:
        assert rig.finish(trainer), rig.said
    rig.check_store(80)


FAULTS = {
    "worker killed": Fault(kill_worker, WORKERS, 10),
    "housekeeper killed": Fault(kill_housekeeper, HOUSEKEEPER, 3),
    "supervisor killed": Fault(kill_supervisor, WORKERS),
    "daemon killed": Fault(kill_daemon, WORKERS, 2),
    "SIGTERM": Fault(terminate, WORKERS),
    "good reload": Fault(reload_good, HOUSEKEEPER, 3),
    "bad reload": Fault(reload_bad, weight=5),
    "next hop down": Fault(hop_is_down, weight=20),
    **{
        f"next hop {manner} at {stage}": Fault(
            partial(hop_fails, manner, stage), weight=1 if manner == "stalls" else 8
        )
        for manner in MANNERS
        for stage in STAGES
    },
    "clients vanish": Fault(clients_vanish, weight=10),
    **{
        f"{name} {condition.replace('_', '-')}": Fault(partial(cause, condition), ends, weight)
        for name, cause, ends, weight in (
            ("state directory", state_disk, NOBODY, 1),
            ("quarantine", quarantine_disk, NOBODY, 15),
            ("Maildir", maildir_disk, HOUSEKEEPER, 1),
        )
        for condition in ("full", "read_only")
    },
    "log full": Fault(log_disk_is_full, WORKERS, 0.5),
    "log not read": Fault(log_is_not_read),
    "log closed": Fault(log_is_closed, WORKERS, 0.5),
    "store locked": Fault(store_is_locked, stores=(SQLITE,)),
    "store deleted": Fault(partial(store_is_lost, delete), weight=0.3, stores=(SQLITE,)),
    "store overwritten": Fault(partial(store_is_lost, overwrite), weight=0.3, stores=(SQLITE,)),
    "snapshot overwritten": Fault(partial(snapshot_is_damaged, overwrite)),
    "snapshot inverted": Fault(partial(snapshot_is_damaged, swap_classes)),
    "snapshot truncated": Fault(partial(snapshot_is_damaged, truncate), WORKERS),
    "manifest overwritten": Fault(manifest_is_damaged),
    "train killed": Fault(train_is_killed, weight=0.3, stores=(SQLITE,)),
    "several trainers": Fault(several_trainers, weight=0.3),
    **{
        f"resolver {manner}": Fault(partial(service_faults.resolver_flaps, manner), weight=10)
        for manner in DNS_MANNERS
    },
    "bad parts": Fault(service_faults.parts_are_bad, weight=5),
    "viruses everywhere": Fault(service_faults.viruses_everywhere, weight=2, needs_scanner=True),
    "scanner killed": Fault(service_faults.scanner_is_killed, weight=40, needs_scanner=True),
    "scanner frozen": Fault(service_faults.scanner_freezes, weight=8, needs_scanner=True),
    **{
        name: fault
        for way, days in (("ahead", 40), ("behind", -40))
        for name, fault in {
            f"clock {way}": Fault(partial(service_faults.clock_jumps, days), weight=2),
            f"clock {way} at expiry": Fault(partial(service_faults.clock_jumps_at_expiry, days), HOUSEKEEPER),
        }.items()
    },
    "database killed": Fault(service_faults.database_is_killed, weight=3, stores=(POSTGRESQL,)),
    "database frozen": Fault(service_faults.database_freezes, weight=8, stores=(POSTGRESQL,)),
    "database hangs up": Fault(service_faults.database_hangs_up, weight=8, stores=(POSTGRESQL,)),
    "release to a failing hop": Fault(service_faults.release_meets_failing_hop, weight=4),
    "two releases at once": Fault(service_faults.commands_race_to_release, weight=0.5),
}
