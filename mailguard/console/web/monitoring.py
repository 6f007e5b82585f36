"""Health, and metrics in Prometheus's text format. Anyone may read them, so they hold no text from mail."""

import contextlib
import time
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec

from mailguard import __version__
from mailguard.authentication.dns.lists import DnsList
from mailguard.config import Config
from mailguard.core.codes import OUTCOMES
from mailguard.core.errors import MailguardError
from mailguard.core.troubles import troubles
from mailguard.filter.checks import LOCAL_CHECKS
from mailguard.filter.checks.check import STEPS
from mailguard.filter.checks.network import NETWORK_CHECKS
from mailguard.filter.counters import DELAY_BOUNDS, KINDS
from mailguard.filter.failing_checks import failing_checks
from mailguard.records.quarantine.sharing import count_at_hand
from mailguard.store.follower import store_health
from mailguard.store.personal import site_lessons
from mailguard.store.snapshot import read_manifest, snapshot_dir

Samples = dict[str, float]
"""Values by what follows the metric's name."""
_FAILING_SECONDS = 900
"""A check that no mail has needed for so long may have recovered unseen."""
_CHECK_NAMES = [*(check.name for check in (*NETWORK_CHECKS, *LOCAL_CHECKS)), *STEPS]
# Prometheus's rate() misses the first rise of a series that was not there before.
_NO_OUTCOMES = dict.fromkeys(
    [
        *((check, outcome) for check, outcomes in OUTCOMES.items() for outcome in outcomes),
        *((name, "error") for name in _CHECK_NAMES),
        *((check.name, "timeout") for check in NETWORK_CHECKS),
    ],
    0,
)


class DaemonStatus(NamedTuple):
    workers: int
    alive: int
    connections: int
    totals: dict[object, float]
    reload_failed: bool
    outcomes: dict[tuple[str, str], int]
    lists: list[DnsList]


class Health(msgspec.Struct):
    status: Literal["ok", "degraded", "down"]
    problems: list[str]
    workers: int
    store_reachable: bool
    trained: bool
    reload_failed: bool


def health(config: Config, daemon: DaemonStatus) -> Health:
    problems = []
    if daemon.alive < daemon.workers:
        problems.append(f"{daemon.workers - daemon.alive} of {daemon.workers} workers are not answering")
    if not (reachable := store_health(config).reachable):
        problems.append("the store cannot be reached or followed, so the snapshot may be behind")
    if daemon.reload_failed:
        # Never "down": a bad file that is sent to every host must not take them all from a load balancer.
        problems.append("the last reload failed, so mail is still handled with the settings from before it")
    problems += troubles(config.state_dir)
    # Never "down" either: a stranger who can make a check fail can do so on every host.
    failing = failing_checks(config.state_dir, _FAILING_SECONDS)
    problems += [f"the {name} check keeps failing; the log says why" for name in failing]
    trained = min(_lessons(config).values()) >= config.filter.min_lessons
    return Health(
        "down" if not daemon.alive else "degraded" if problems else "ok",
        problems,
        daemon.alive,
        reachable,
        trained,
        daemon.reload_failed,
    )


def metrics(config: Config, daemon: DaemonStatus) -> str:
    lines = []
    for name, kind, meaning, samples in _families(config, daemon):
        lines += [f"# HELP mailguard_{name} {meaning}.", f"# TYPE mailguard_{name} {kind}"]
        lines += [f"mailguard_{name}{labels} {value:.15g}" for labels, value in samples.items()]
    return "\n".join(lines) + "\n"


def _families(config: Config, daemon: DaemonStatus) -> Iterator[tuple[str, str, str, Samples]]:
    totals, store = daemon.totals, store_health(config)
    labelled = '{{via="{}",verdict="{}",status="{}"}}'
    messages = {labelled.format(*kind): totals[kind] for kind in KINDS}
    yield "messages_total", "counter", "Messages by protocol, verdict and fate", messages
    counts = list(accumulate(totals[bucket] for bucket in range(len(DELAY_BOUNDS) + 1)))
    delays = {f'_bucket{{le="{top}"}}': n for top, n in zip((*DELAY_BOUNDS, "+Inf"), counts, strict=True)}
    delays |= {"_sum": totals["seconds"], "_count": counts[-1]}
    yield "message_seconds", "histogram", "From the end of a message to its answer", delays
    yield "scoring_faults_total", "counter", "Messages passed as unsure after a fault", {"": totals["faults"]}
    lost = {f'{{record="{name}"}}': totals[name] for name in ("history", "sent", "lessons")}
    yield "records_lost_total", "counter", "Entries that could not be written", lost
    yield from _check_families(daemon)
    failing = failing_checks(config.state_dir, _FAILING_SECONDS)
    states: Samples = {f'{{check="{name}"}}': name in failing for name in _CHECK_NAMES}
    yield "check_failing", "gauge", "1 while a check fails on one message after another", states
    lessons = {f'{{label="{label}"}}': float(count) for label, count in _lessons(config).items()}
    yield "lessons", "gauge", "The site's lessons in this host's snapshot", lessons
    yield "build_info", "gauge", "The release", {f'{{version="{__version__}"}}': 1}
    gauges: dict[str, tuple[str, float]] = {
        "workers": ("Workers that should run", daemon.workers),
        "workers_alive": ("Workers that are answering", daemon.alive),
        "connections": ("Mail clients now connected", daemon.connections),
        "store_reachable": ("1 while the snapshot follows the store", store.reachable),
        "reload_failed": ("1 from a failed reload until one succeeds", daemon.reload_failed),
    }
    if store.checked_at:
        gauges["store_check_age_seconds"] = "Since the store was last tried", time.time() - store.checked_at
    with contextlib.suppress(OSError):
        gauges["quarantined"] = "Messages in the quarantine", count_at_hand(config)
    for name, (meaning, value) in gauges.items():
        yield name, "gauge", meaning, {"": value}


def _check_families(daemon: DaemonStatus) -> Iterator[tuple[str, str, str, Samples]]:
    outcomes: Samples = {
        f'{{check="{check}",outcome="{outcome}"}}': count
        for (check, outcome), count in sorted((_NO_OUTCOMES | daemon.outcomes).items())
    }
    yield "check_results_total", "counter", "What the checks found", outcomes
    totals = daemon.totals
    yield "dns_queries_total", "counter", "Questions put to the resolver", {"": totals["dns-queries"]}
    yield "dns_failures_total", "counter", "Questions that failed or timed out", {"": totals["dns-failures"]}
    states: Samples = {}
    for one in daemon.lists:
        # Two entries that differ only in their keys have one name.
        labels = f'{{list="{one.name}",kind="{one.kind}"}}'
        states[labels] = min(states.get(labels, 1), one.health.state == "working")
    yield "dns_list_up", "gauge", "1 while a DNS list passes its tests, 0 while it is set aside", states


def _lessons(config: Config) -> dict[str, int]:
    with contextlib.suppress(MailguardError, OSError):
        spam, ham = site_lessons(read_manifest(snapshot_dir(config.state_dir)).layers, config.store.agreement)
        return {"spam": spam, "ham": ham}
    return {"spam": 0, "ham": 0}
