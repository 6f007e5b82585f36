"""The run of one site: its faults in turn, and then the reckoning."""

import contextlib
import json
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.soak.faults import FAULTS
from tests.soak.growth import Growth
from tests.soak.rig import Rig

_MESSAGES_AT_ONCE = 250


class Site:
    def __init__(self, rig, store):
        self._rig, self._ledger, self._store, self._growth = rig, rig.ledger, store, Growth(rig)
        self._figures = Counter({"faults": 0})

    def say(self, line):
        print(f"{self._store}: {line}\n", end="", flush=True)

    def run(self, plan, messages, stop):
        with self._noting_failure():
            self._soak(plan, messages, stop)
        return self._settle()

    def _soak(self, plan, messages, stop):
        rig, acknowledged = self._rig, self._ledger.acknowledged
        rig.traffic.resume()
        rig.expect_service()
        for done, (name, is_scanned) in enumerate(plan, 1):
            if stop.is_set():
                return
            rig.set_scanning(is_scanned)
            started = time.monotonic()
            try:
                FAULTS[name].cause(rig)
                rig.expect_service()
            except Exception as error:
                self.say(f"{done:4} {name}: failed: {error}")
                raise
            seconds = time.monotonic() - started
            self._figures.update({"faults": 1, "seconds in faults": seconds})
            self.say(f"{done:4} {name}: {seconds:.1f} s, {len(acknowledged)} acknowledged")
            self._tend()
            while (owed := -(-messages * done // len(plan)) - len(acknowledged)) > 0 and not stop.is_set():
                rig.expect("passed on", "held", times=min(owed, _MESSAGES_AT_ONCE))
                self._tend()
        rig.wait_until(lambda: self._ledger.events["by pipe"], "a message through the pipe")

    def _tend(self):
        self._rig.collect()
        self._growth.measure()

    def _settle(self):
        rig, ledger = self._rig, self._ledger
        with self._noting_failure():
            # A fault that failed may never have been put right.
            rig.traffic.pause(seconds=3 if ledger.problems else None)
            rig.stop()
        with self._noting_failure():
            rig.collect_maildir()
            rig.keeper.look(everywhere=True)
        if not ledger.problems:
            with self._noting_failure():
                rig.check_store(0)
                self.say(f"the store's counts equal its {rig.lessons} lessons")
        self._figures.update(ledger.balance())
        for line in self._growth.judge():
            self.say(line)
        if (at := rig.daemon.log.find("Traceback")) >= 0:
            ledger.problems.append(rig.daemon.log[max(0, at - 200) :][:3000])
        if ledger.problems:
            self.say(f"the log ends:\n{''.join(rig.daemon.remarks[-10:])}")
        problems = ledger.problems[:3] + ledger.problems[3:][-3:]
        return {"figures": self._figures, "events": ledger.events, "problems": problems}

    @contextlib.contextmanager
    def _noting_failure(self):
        try:
            yield
        except Exception as error:
            self._ledger.problems.append(
                str(error) if isinstance(error, AssertionError) else traceback.format_exc()
            )


def main(orders_file):
    """The orders in the file are replaced by the outcome."""
    orders, stop = json.loads(orders_file.read_text()), threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="mailguard-soak-") as folder, contextlib.ExitStack() as stack:
        rig = Rig(Path(folder), orders["seed"], orders["store"], stack)
        outcome = Site(rig, orders["store"]).run(orders["plan"], orders["messages"], stop)
        orders_file.write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
