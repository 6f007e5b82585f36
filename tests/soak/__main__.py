"""Mail through the real daemon while things go wrong. docs/reference/figures.md has the method."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.soak.faults import FAULTS, HOUSEKEEPER, NOBODY, WORKERS
from tests.soak.rig import STORES

# Which processes an act's faults may end, whether the scanner is on, and the act's share of the faults.
# Those that end processes come first, so that the last processes live long.
_ACTS = (
    (WORKERS, False, 8),
    (WORKERS, True, 4),
    (HOUSEKEEPER, False, 13),
    (NOBODY, False, 71),
    (NOBODY, True, 4),
)


def schedule(names, once, count, chance):
    """Each fault of `once`, and others from `names` up to `count`, with whether the scanner is on for it."""
    acts = {(ends, is_scanned): [] for ends, is_scanned, _ in _ACTS}
    for name in once:
        acts[FAULTS[name].ends, FAULTS[name].needs_scanner].append(name)
    allowed = {
        (ends, is_scanned): [
            name for name in names if FAULTS[name].ends <= ends and FAULTS[name].needs_scanner <= is_scanned
        ]
        for ends, is_scanned in acts
    }
    shares = [share if allowed[ends, is_scanned] else 0 for ends, is_scanned, share in _ACTS]
    for act in chance.choices(list(acts), shares, k=max(0, count - len(once))):
        # What only this act allows should not be crowded out by the rest.
        weights = [
            FAULTS[name].weight * (5 if FAULTS[name].ends or FAULTS[name].needs_scanner else 1)
            for name in allowed[act]
        ]
        acts[act] += chance.choices(allowed[act], weights)
    return [(name, act[1]) for act, faults in acts.items() for name in chance.sample(faults, len(faults))]


def orders_for(options):
    """Without `--faults`, the sites share out the kinds of fault. With it, each meets them all."""
    chance, names = random.Random(options.seed), options.only or list(FAULTS)
    stores = [one for one in options.store or STORES if any(one in FAULTS[name].stores for name in names)]
    dealt = {
        name: chance.choice([one for one in stores if one in FAULTS[name].stores] or [""]) for name in names
    }
    for store in stores:
        possible = [name for name in names if store in FAULTS[name].stores]
        once = [name for name in possible if options.faults or dealt[name] == store]
        if plan := schedule(possible, once, -(-options.faults // len(stores)), chance):
            messages = -(-options.messages // len(stores))
            yield {"store": store, "seed": options.seed, "plan": plan, "messages": messages}


def run_sites(all_orders, folder, minutes):
    """Side by side, each with its own mounts, and out of reach of the terminal's signals."""
    unshare = ["unshare", "--mount", *["--map-current-user", "--keep-caps"] * (os.geteuid() != 0)]
    # Hundreds of commands are started, and each would compile the product again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sites = {}
    for orders in all_orders:
        (file := folder / orders["store"]).write_text(json.dumps(orders))
        command = [*unshare, sys.executable, "-m", "tests.soak.site", file]
        sites[file] = subprocess.Popen(command, start_new_session=True)

    def tell_sites(number, _frame=None):
        for site in sites.values():
            site.send_signal(signal.SIGTERM if number == signal.SIGTERM else signal.SIGINT)

    for number in (signal.SIGINT, signal.SIGALRM, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, tell_sites)
    signal.setitimer(signal.ITIMER_REAL, minutes * 60)
    for site in sites.values():
        site.wait()
    return {file.name: json.loads(file.read_text()) for file in sites}


def report(outcomes, seconds):
    figures, events, problems = Counter(), Counter(), []
    for store, outcome in outcomes.items():
        figures.update(outcome.get("figures", {}))
        events.update(outcome.get("events", {}))
        events[f"with {store}"] = outcome.get("figures", {}).get("acknowledged", 0)
        problems += [f"{store}: {one}" for one in outcome.get("problems", ["the ledger was not settled"])]
    in_faults, times = figures.pop("seconds in faults", 0), os.times()
    print("\n" + ", ".join(f"{count} {name}" for name, count in figures.items()))
    print(", ".join(f"{event}: {count}" for event, count in sorted(events.items())))
    print(
        f"{seconds:.0f} s in all, {in_faults / max(1, figures['faults']):.2f} s for each fault, "
        f"{times.children_user + times.children_system:.0f} s of CPU time"
    )
    if problems:
        sys.exit(f"FAILED: {'; '.join(problems)}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=0, help="the least number to have acknowledged")
    parser.add_argument("--faults", type=int, default=0, help="how many; each kind comes at least once")
    parser.add_argument("--only", action="append", choices=FAULTS, metavar="FAULT", help="just this kind")
    parser.add_argument("--store", action="append", choices=STORES, help="just this store")
    parser.add_argument("--minutes", type=float, default=0, help="then stop and settle, as Ctrl-C does")
    options, started = parser.parse_args(), time.monotonic()
    if not (orders := list(orders_for(options))):
        parser.error("none of those faults can befall that store")
    with tempfile.TemporaryDirectory(prefix="mailguard-soak-") as folder:
        outcomes = run_sites(orders, Path(folder), options.minutes)
    report(outcomes, time.monotonic() - started)
    done = Counter()
    for outcome in outcomes.values():
        done.update(outcome["figures"])
    is_whole = done["faults"] == sum(len(one["plan"]) for one in orders)
    print("passed" if is_whole and done["acknowledged"] >= options.messages else "passed, but stopped early")


if __name__ == "__main__":
    main()
