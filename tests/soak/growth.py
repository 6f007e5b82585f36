"""Whether the daemon's processes keep their size."""

import contextlib
import os
import statistics
from collections import defaultdict
from pathlib import Path

# They are measured under load, when all of the clients' connections may have moved to one worker.
_MOST_GROWTH_MB, _MOST_GROWTH_DESCRIPTORS = 5, 16
# Over fewer messages, a process is still warming up.
_LEAST_MESSAGES, _LEAST_SAMPLES = 2000, 8


class Growth:
    def __init__(self, rig):
        self._rig, self._samples = rig, defaultdict(list)

    def measure(self):
        daemon = self._rig.daemon
        housekeeper, workers = daemon.roles()
        roles = {daemon.process.pid: "supervisor", housekeeper: "housekeeper"}
        for pid, role in (roles | dict.fromkeys(workers, "worker")).items():
            with contextlib.suppress(OSError, KeyError):
                sample = len(self._rig.ledger.acknowledged), *_footprint(pid)
                self._samples[role, pid].append(sample)

    def judge(self):
        """A line on each of the longest lives. Growth is entered among the ledger's problems."""
        for role, count in (("supervisor", 1), ("housekeeper", 1), ("worker", 2)):
            lives = [samples for (its, _), samples in self._samples.items() if its == role]
            lives = [one for one in lives if _age(one) >= _LEAST_MESSAGES and len(one) >= _LEAST_SAMPLES]
            if not lives:
                yield f"no {role} lived long enough to show a leak"
            for samples in sorted(lives, key=_age)[-count:]:
                yield self._compare(role, samples)

    def _compare(self, role, samples):
        """The medians of the second and the last quarter of a life."""
        quarter = len(samples) // 4
        (_, early_mb, early_open), (_, late_mb, late_open) = (
            map(statistics.median, zip(*part, strict=True))
            for part in (samples[quarter : 2 * quarter], samples[-quarter:])
        )
        if late_mb - early_mb > _MOST_GROWTH_MB or late_open - early_open > _MOST_GROWTH_DESCRIPTORS:
            self._rig.ledger.problems.append(f"the {role} grows")
        return (
            f"{role}, over {_age(samples)} messages: {early_mb:.1f} to {late_mb:.1f} MB, "
            f"{early_open:g} to {late_open:g} descriptors"
        )


def _age(samples):
    return samples[-1][0] - samples[0][0]


def _footprint(pid):
    """A process's own memory in MB, without mapped files, and its open descriptors."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1024, len(os.listdir(f"/proc/{pid}/fd"))
