"""Mail through the real daemon while things go wrong. docs/reference/figures.md has the method."""

import argparse
import contextlib
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from mailguard.errors import MailguardError
from tests.soak.faults import FAULTS, HOUSEKEEPER, NOBODY, WORKERS
from tests.soak.rig import Rig, footprint

_IN_NAMESPACE = "MAILGUARD_SOAK_NAMESPACE"
_SAMPLE_EVERY = 5
_MOST_GROWTH_MB, _MOST_GROWTH_DESCRIPTORS = 5, 4
# Over fewer messages, a process is still warming up.
_LEAK_MESSAGES = 10_000


def schedule(names, count, seed):
    """Each fault once at least. Those that end processes come first, so that the last ones live long."""
    chance, acts = random.Random(seed), []
    for ends in (WORKERS, HOUSEKEEPER, NOBODY):
        allowed = [name for name in names if FAULTS[name].ends <= ends]
        acts.append((allowed, [name for name in allowed if FAULTS[name].ends == ends]))
    for extra in range(count - len(names)):
        allowed, act = acts[extra % 3]
        # There are many ways for the next hop to fail, and they should not crowd out the rest.
        act += (
            chance.choices(allowed, [1 if "next hop" in name else 5 for name in allowed]) if allowed else []
        )
    return [name for _, act in acts for name in chance.sample(act, len(act))]


def measure(rig, samples):
    rig.traffic.pause()
    # Connections to the next hop are kept for two seconds.
    time.sleep(2.2)
    housekeeper, workers = rig.daemon.roles()
    roles = {
        rig.daemon.process.pid: "supervisor",
        housekeeper: "housekeeper",
        **dict.fromkeys(workers, "worker"),
    }
    for pid, role in roles.items():
        samples[role, pid].append((len(rig.ledger.acknowledged), *footprint(pid)))
    rig.traffic.resume()
    return [(role, samples[role, pid]) for pid, role in roles.items()]


def judge_growth(role, samples):
    """Compares the medians of the second and the last quarter of a process's life."""
    messages, quarter = samples[-1][0] - samples[0][0], len(samples) // 4
    assert messages >= _LEAK_MESSAGES and quarter, f"the {role} did not live long enough to show a leak"
    (_, early_mb, early_open), (_, late_mb, late_open) = (
        map(statistics.median, zip(*part, strict=True))
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(
        f"{role}, over {messages} messages: {early_mb:.1f} to {late_mb:.1f} MB, "
        f"{early_open:g} to {late_open:g} descriptors"
    )
    return late_mb - early_mb <= _MOST_GROWTH_MB and late_open - early_open <= _MOST_GROWTH_DESCRIPTORS


def soak(rig, plan, messages, leaks):
    ledger, samples, last = rig.ledger, defaultdict(list), []
    rig.traffic.resume()
    rig.expect_service()
    for done, name in enumerate(plan, 1):
        started = time.monotonic()
        print(f"{done:3} {name}", end="", flush=True)
        FAULTS[name].cause(rig)
        rig.expect_service()
        rig.traffic.flat_out = True
        rig.expect("passed on", "held", times=messages * done // len(plan) - len(ledger.acknowledged))
        rig.traffic.flat_out = False
        rig.collect()
        print(f": {time.monotonic() - started:.1f} s, {len(ledger.acknowledged)} acknowledged", flush=True)
        if leaks and (len(plan) - done) % _SAMPLE_EVERY == 0:
            last = measure(rig, samples)
    rig.traffic.pause()
    rig.stop()
    rig.collect()
    ledger.balance()
    rig.run("store", "verify")
    rig.check_store(0)
    copies = ledger.arrived.total() - len(ledger.arrived)
    print(f"{len(plan)} faults, {len(ledger.acknowledged)} acknowledged, {copies} second copies")
    print(", ".join(f"{event}: {count}" for event, count in sorted(ledger.events.items())))
    print(f"the store's counts equal its {rig.lessons} lessons")
    ledger.problems += [f"the {role} grows" for role, series in last if not judge_growth(role, series)]
    assert "Traceback" not in rig.daemon.log, rig.daemon.log[rig.daemon.log.find("Traceback") :][:3000]
    assert not ledger.problems, "; ".join(ledger.problems[:5])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=0, help="the least number to have acknowledged")
    parser.add_argument(
        "--faults", type=int, default=0, help="how many in all; each kind comes at least once"
    )
    parser.add_argument("--only", action="append", choices=FAULTS, metavar="FAULT", help="just this kind")
    parser.add_argument("--leaks", action="store_true", help="also measure memory and descriptors")
    options = parser.parse_args()
    if not os.environ.get(_IN_NAMESPACE):
        unshare = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
        os.execvpe(
            "unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], {**os.environ, _IN_NAMESPACE: "1"}
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    plan = schedule(options.only or list(FAULTS), options.faults, options.seed)
    with tempfile.TemporaryDirectory(prefix="mailguard-soak-") as folder, contextlib.ExitStack() as stack:
        rig = Rig(Path(folder), options.seed, stack)
        try:
            soak(rig, plan, options.messages, options.leaks)
        except (AssertionError, MailguardError) as error:
            sys.exit(f"\nThe log ends:\n{''.join(rig.daemon.remarks[-10:])}FAILED: {error}")
    print("passed")


if __name__ == "__main__":
    main()
