"""Faults of what the daemon leans on (resolver, scanner, clock and database), and of the quarantine."""

import contextlib
import json
import os
import signal
import time

from mailguard.store.db.database import StoreError
from tests.soak.ledger import BARRED, DAMAGED, DAMAGED_DENIED, INFECTED, STRANGER
from tests.soak.patience import wait_until
from tests.soak.traffic import FRONT_ENDS


@contextlib.contextmanager
def plenty_of(kind, rig):
    usual, rig.ledger.shares[kind] = rig.ledger.shares[kind], 0.2
    try:
        yield
    finally:
        rig.ledger.shares[kind] = usual


def resolver_flaps(manner, rig):
    with plenty_of(STRANGER, rig):
        for _ in range(2):
            rig.resolver.manner = manner
            rig.expect("look-ups failed", times=2)
            rig.resolver.manner = None
            rig.expect("look-ups answered")


def viruses_everywhere(rig):
    rig.traffic.for_the_pipe.append(INFECTED)
    with plenty_of(INFECTED, rig):
        before = rig.ledger.events.copy()
        events = [f"viruses stopped at {name}" for name in FRONT_ENDS if name != "pipe"]
        rig.wait_until(lambda: all(rig.ledger.events[one] > before[one] for one in events), "viruses")
    pipe = "viruses stopped at pipe"
    rig.wait_until(lambda: rig.ledger.events[pipe] > before[pipe], "a virus at the pipe")
    assert not rig.keeper.release(_one_held(INFECTED, rig)), "a message that is infected was released"


def parts_are_bad(rig):
    """The ledger wants the right verdict on each, and takes no `scoring-error` for one."""
    rig.traffic.for_the_pipe.append(DAMAGED_DENIED)
    for kind in DAMAGED:
        with plenty_of(kind, rig):
            rig.expect(f"judged: {kind}", times=10)
    rig.wait_until(lambda: not rig.traffic.for_the_pipe, "a bad part at the pipe")
    # The next fault may leave mail unscored.
    rig.traffic.pause()
    rig.traffic.resume()


def scanner_is_killed(rig):
    with plenty_of(INFECTED, rig):
        rig.clamd.stop()
        rig.expect("turned away", times=12)
        rig.clamd.start()


def scanner_freezes(rig):
    with plenty_of(INFECTED, rig):
        rig.clamd.process.send_signal(signal.SIGSTOP)
        try:
            rig.expect("turned away")
        finally:
            rig.clamd.process.send_signal(signal.SIGCONT)


def clock_jumps(days, rig):
    with _wrong_clock(days, rig):
        rig.expect("held", times=3)


def clock_jumps_at_expiry(days, rig):
    """Mail from before the jump and from during it meets an expiry at each time of day."""
    rig.expect("held", times=3)
    with _wrong_clock(days, rig):
        rig.expect("held", times=3)
        _expire_now(rig)
    _expire_now(rig)


@contextlib.contextmanager
def _wrong_clock(days, rig):
    def is_seen(offset):
        last_reading = json.loads((rig.state / "clock.json").read_bytes())[-1][1]
        return abs(last_reading - time.time() - offset) < 1000

    with rig.clock.wrong_by(days * 86400):
        rig.wait_until(lambda: is_seen(days * 86400), "the daemon to see the clock jump")
        yield
    rig.wait_until(lambda: is_seen(0), "the daemon to see the clock put right")


def _expire_now(rig):
    """A new housekeeper starts with an expiry, which ends by removing old passes."""
    (bait := rig.state / "quarantine/.released-long-ago").touch()
    os.utime(bait, (0, 0))
    rig.reload(rig.settings())
    rig.wait_until(lambda: not bait.exists(), "an expiry")


def database_is_killed(rig):
    mail_id = _one_held(BARRED, rig)
    rig.postgres.kill()
    rig.expect_service()
    assert not rig.keeper.release(mail_id), "a release made do without the database"
    rig.postgres.start()
    rig.check_store(0)


def database_freezes(rig):
    with rig.postgres.frozen():
        rig.expect("held", times=5)


def database_hangs_up(rig):
    rig.postgres.administer(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'mailguard'"
    )


def release_meets_failing_hop(rig):
    mail_id = _one_held(BARRED, rig)
    with rig.hop.failing("hangs up", "end"):
        assert not rig.keeper.release(mail_id), "released messages were lost: the next hop took none"
    wait_until(lambda: rig.keeper.release(mail_id), "the release")


def commands_race_to_release(rig):
    mail_id = _one_held(BARRED, rig)
    rivals = [rig.spawn("quarantine", "release", mail_id) for _ in range(2)]
    outcomes = [(rig.finish(rival), rig.said) for rival in rivals]
    winners = [said for has_won, said in outcomes if has_won]
    assert len(winners) < 2, f"{mail_id} was released twice"
    if winners:
        rig.keeper.note_release(mail_id, is_learned="Learned it as ham" in winners[0])


def _one_held(kind, rig):
    def find():
        with contextlib.suppress(StoreError):
            rig.keeper.look()
        return rig.keeper.ids(kind) or time.sleep(0.1)

    while not rig.keeper.ids(kind):
        # LMTP holds viruses too. Mail that passes unscored is not held.
        if rig.send_one(kind) == "held":
            rig.wait_until(find, "held messages, which were lost")
    return rig.keeper.ids(kind)[0]
