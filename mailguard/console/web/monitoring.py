"""Health, and metrics in Prometheus's text format. Anyone may read them, so they hold no text from mail."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import msgspec
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from mailguard import __version__
from mailguard.authentication.dns.lists import DnsList
from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.core.codes import CONTENT, MESSAGE_SIGNS, OUTCOMES
from mailguard.core.errors import MailguardError
from mailguard.core.troubles import troubles
from mailguard.filter.checks import LOCAL_CHECKS
from mailguard.filter.checks.check import STEPS
from mailguard.filter.checks.network import NETWORK_CHECKS
from mailguard.filter.counters import DELAY_BOUNDS, KINDS
from mailguard.filter.failing_checks import failing_checks
from mailguard.records.quarantine.sharing import count_at_hand
from mailguard.store.follower import store_health
from mailguard.store.lessons import LABELS, layer_of
from mailguard.store.personal import site_lessons
from mailguard.store.snapshot import read_manifest, snapshot_dir

_FAILING_SECONDS = 900
"""A check that no mail has needed for so long may have recovered unseen."""
_CHECK_NAMES = [*(check.name for check in (*NETWORK_CHECKS, *LOCAL_CHECKS)), *CONTENT, *MESSAGE_SIGNS, *STEPS]
# Prometheus's rate() misses the first rise of a series that was not there before.
_NO_OUTCOMES: dict[tuple[str, ...], int] = dict.fromkeys(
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
    outcomes: dict[tuple[str, ...], int]
    lists: list[DnsList]
    tenants: Callable[[], dict[tuple[str, ...], int]] = dict
    """Gives the messages by tenant, verdict and status."""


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


class Metrics(Collector):
    """The workers count in shared memory, so the families are made afresh from their totals."""

    def __init__(self, config: Config, daemon: DaemonStatus) -> None:
        self._config, self._daemon = config, daemon

    def collect(self) -> Iterator[Metric]:
        yield from _counters(self._daemon)
        yield from _gauges(self._config, self._daemon)


class TenantMetrics(Collector):
    """Only for an operator, since they name the site's clients."""

    def __init__(self, config: Config, daemon: DaemonStatus, tenants: Collection[str]) -> None:
        self._config, self._daemon, self._tenants = config, daemon, tenants

    def collect(self) -> Iterator[Metric]:
        usual = (("ham", "delivered"), ("ham", "passed"), ("spam", "delivered"), ("spam", "passed"))
        messages: dict[tuple[str, ...], int] = {
            (tenant, *kind): 0 for tenant in self._tenants for kind in usual
        }
        messages |= {
            kind: count for kind, count in self._daemon.tenants().items() if kind[0] in self._tenants
        }
        yield _counter("tenant_messages", "Messages to a tenant", messages, "tenant", "verdict", "status")
        layers = {}
        with contextlib.suppress(MailguardError, OSError):
            layers = read_manifest(snapshot_dir(self._config.state_dir)).layers
        lessons = {
            (tenant, label): getattr(layers.get(layer_of(owner_of(tenant))), label, 0)
            for tenant in self._tenants
            for label in LABELS
        }
        yield _gauge("tenant_lessons", "A tenant's own lessons", lessons, "tenant", "label")


def _counters(daemon: DaemonStatus) -> Iterator[Metric]:
    totals = daemon.totals
    messages = {kind: totals[kind] for kind in KINDS}
    yield _counter("messages", "Messages by protocol, verdict and fate", messages, "via", "verdict", "status")
    counts = accumulate(totals[bucket] for bucket in range(len(DELAY_BOUNDS) + 1))
    buckets = list(zip([*map(str, DELAY_BOUNDS), "+Inf"], counts, strict=True))
    yield HistogramMetricFamily(
        "mailguard_message_seconds", "From the end of a message to its answer", buckets, totals["seconds"]
    )
    yield _counter("scoring_faults", "Messages passed as unsure after a fault", totals["faults"])
    lost = {(name,): totals[name] for name in ("history", "sent", "lessons")}
    yield _counter("records_lost", "Entries that could not be written", lost, "record")
    outcomes = _NO_OUTCOMES | daemon.outcomes
    yield _counter("check_results", "What the checks found", outcomes, "check", "outcome")
    yield _counter("dns_queries", "Questions put to the resolver", totals["dns-queries"])
    yield _counter("dns_failures", "Questions that failed or timed out", totals["dns-failures"])


def _gauges(config: Config, daemon: DaemonStatus) -> Iterator[Metric]:
    working: dict[tuple[str, str], bool] = {}
    for dns_list in daemon.lists:
        # Two entries that differ only in their keys have one name.
        labels = dns_list.name, dns_list.kind
        working[labels] = working.get(labels, True) and dns_list.health.state == "working"
    yield _gauge("dns_list_up", "1 while a DNS list passes its tests", working, "list", "kind")
    failing = failing_checks(config.state_dir, _FAILING_SECONDS)
    states = {(name,): name in failing for name in _CHECK_NAMES}
    yield _gauge("check_failing", "1 while a check fails on one message after another", states, "check")
    lessons = {(label,): count for label, count in _lessons(config).items()}
    yield _gauge("lessons", "The site's lessons in this host's snapshot", lessons, "label")
    yield _gauge("build_info", "The release", {(__version__,): 1}, "version")
    yield _gauge("workers", "Workers that should run", daemon.workers)
    yield _gauge("workers_alive", "Workers that are answering", daemon.alive)
    yield _gauge("connections", "Mail clients now connected", daemon.connections)
    yield _gauge("reload_failed", "1 from a failed reload until one succeeds", daemon.reload_failed)
    store = store_health(config)
    yield _gauge("store_reachable", "1 while the snapshot follows the store", store.reachable)
    if store.checked_at:
        age = time.time() - store.checked_at
        yield _gauge("store_check_age_seconds", "Since the store was last tried", age)
    with contextlib.suppress(OSError):
        yield _gauge("quarantined", "Messages in the quarantine", count_at_hand(config))


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    series: float | Mapping[Any, float],
    *labels: str,
) -> Metric:
    """With `labels`, `series` has a number for each tuple of their values."""
    family = kind(f"mailguard_{name}", meaning, labels=labels)
    for values, number in series.items() if isinstance(series, Mapping) else [((), series)]:
        family.add_metric(values, number)
    return family


_counter, _gauge = partial(_family, CounterMetricFamily), partial(_family, GaugeMetricFamily)


def _lessons(config: Config) -> dict[str, int]:
    with contextlib.suppress(MailguardError, OSError):
        spam, ham = site_lessons(read_manifest(snapshot_dir(config.state_dir)).layers, config.store.agreement)
        return {"spam": spam, "ham": ham}
    return {"spam": 0, "ham": 0}
