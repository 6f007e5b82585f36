"""Who sends as a domain, by its reports, and whether `p=reject` would lose its own mail. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, get_args

from msgspec import Struct

from mailguard.authentication.reports.aggregate import Proof, Row
from mailguard.config.server import Network
from mailguard.core.addresses import is_within, parse_ip
from mailguard.records.dmarc.received import Received

Kind = Literal["passed", "own", "doubtful", "forged", "forwarded"]
"""All but the first fail DMARC. `doubtful` mail may be the site's own."""
KINDS: tuple[Kind, ...] = get_args(Kind)
HEADINGS: dict[Kind, str] = {
    "own": "Fails, from your own senders",
    "doubtful": "Fails, and may be yours",
    "passed": "Passes",
    "forwarded": "Fails after forwarding",
    "forged": "Fails, and is probably forged",
}
"""In the order in which they are shown."""
Readiness = Literal["safe", "unsafe", "unknown"]

LEAST_REPORTERS, LEAST_DAYS, LEAST_PASSED = 2, 7, 20
_REGULAR_DAYS = 3
_MOST_LISTED = 15
# Passing faults of the DNS fail a little of any sender's mail.
_TOLERATED_FAILURES, _TOLERATED_UNSIGNED = 0.001, 0.05
_EPOCH = date(1970, 1, 1)


class Source(Struct):
    """Mail that fared alike for one reason."""

    kind: Kind
    sender: str
    """The domain that it was authenticated as, or else its IP address. Empty if no report says."""
    why: str
    messages: int
    addresses: list[str]
    """The three busiest."""
    reporters: list[str]


class Reporter(Struct):
    name: str
    """As authenticated, whatever its reports call it."""
    reports: int
    days: int
    """From its first report to its last."""
    messages: dict[Kind, int]
    unsigned: int
    """How many passed by SPF alone."""
    is_incomplete: bool
    """It sent more than is kept."""


class DomainSummary(Struct):
    domain: str
    policy: str
    """What most reporters last saw."""
    readiness: Readiness
    advice: str
    messages: dict[Kind, int]
    days: list[date]
    daily: dict[Kind, list[int]]
    sources: list[Source]
    """The busiest of each kind."""
    reporters: list[Reporter]


class _Classifier:
    """Any reporter's word can make mail the site's own. Only its own reporter's word can excuse it."""

    def __init__(self, domain: str, reports: Sequence[Received], networks: Sequence[Network]) -> None:
        self._domain, self._networks = domain, networks
        self._own_addresses: set[str] = set()
        self._working_keys: set[tuple[str, str, str]] = set()
        self._failing_days: defaultdict[str, set[int]] = defaultdict(set)
        for report in reports:
            for row, _ in report.counts:
                if row.ip and row.spf_aligned:
                    self._own_addresses.add(row.ip)
                elif row.ip and not row.passes:
                    self._failing_days[row.ip].add(report.day)
                for key in row.signatures:
                    if key.result == "pass":
                        self._working_keys.add((report.reporter, key.domain, key.selector))

    def classify(self, reporter: str, row: Row) -> tuple[Kind, str, str]:
        """The kind, the sender and the reason."""
        proven = [proof.domain for proof in (row.spf, *row.signatures) if proof and proof.result == "pass"]
        if row.passes:
            how = "SPF alone" if not row.dkim_aligned else "DKIM and SPF" if row.spf_aligned else "DKIM alone"
            return "passed", proven[0] if proven else row.ip, f"It passes by {how}."
        results = f"{_result('SPF', row.spf)}; {_result('DKIM', self._telling_signature(row))}."
        own_keys = [key for key in row.signatures if is_within(key.domain, self._domain)]
        if row.override:
            return "forwarded", proven[0] if proven else row.ip, f"The receiver saw forwarding. {results}"
        if any(is_within(name, self._domain) for name in proven):
            return "own", row.ip, f"It is not aligned with From. {results}"
        if row.ip in self._own_addresses or self._is_configured(row.ip):
            return "own", row.ip, f"This address sends your mail. {results}"
        if any(
            key.result == "fail" and (reporter, key.domain, key.selector) in self._working_keys
            for key in own_keys
        ):
            return "forwarded", proven[0] if proven else row.ip, f"It was changed on its way. {results}"
        if own_keys:
            return "doubtful", row.ip, f"It is signed in your name, with a key that does not work. {results}"
        if proven:
            return "doubtful", proven[0], f"It proves only another domain, as a mail service may. {results}"
        if len(self._failing_days.get(row.ip, ())) >= _REGULAR_DAYS:
            return "doubtful", row.ip, f"It comes regularly, as from a forgotten server. {results}"
        return "forged", row.ip, f"Nothing ties it to you. {results}"

    def _telling_signature(self, row: Row) -> Proof | None:
        return min(row.signatures, key=lambda key: not is_within(key.domain, self._domain), default=None)

    def _is_configured(self, ip: str) -> bool:
        return bool(ip) and any(parse_ip(ip) in network.range for network in self._networks)


def _result(method: str, proof: Proof | None) -> str:
    return f"{method} {proof.result} for {proof.domain}" if proof else f"no {method}"


def summarise(
    domain: str, reports: Sequence[Received], days: range, networks: Sequence[Network]
) -> DomainSummary:
    """`reports` are oldest first, and `networks` are the site's own."""
    classifier = _Classifier(domain, reports, networks)
    daily = {kind: [0] * len(days) for kind in KINDS}
    addresses: defaultdict[tuple[Kind, str, str], Counter[str]] = defaultdict(Counter)
    witnesses: defaultdict[tuple[Kind, str, str], set[str]] = defaultdict(set)
    by_name: dict[str, Reporter] = {}
    first_days: dict[str, int] = {}
    for report in reports:
        name = report.reporter
        reporter = by_name.setdefault(name, Reporter(name, 0, 0, dict.fromkeys(KINDS, 0), 0, False))
        reporter.reports += 1
        reporter.days = report.day - first_days.setdefault(name, report.day) + 1
        reporter.is_incomplete |= report.was_last
        for row, count in report.counts:
            source = classifier.classify(name, row)
            addresses[source][row.ip] += count
            witnesses[source].add(name)
            reporter.messages[source[0]] += count
            reporter.unsigned += count * (row.spf_aligned and not row.dkim_aligned)
            daily[source[0]][min(report.day - days.start, len(days) - 1)] += count
    sources = [
        Source(
            *source, counts.total(), [ip for ip, _ in counts.most_common(3) if ip], sorted(witnesses[source])
        )
        for source, counts in sorted(addresses.items(), key=lambda item: -item[1].total())
    ]
    reporters = sorted(by_name.values(), key=lambda reporter: -sum(reporter.messages.values()))
    policies = Counter({report.reporter: report.policy for report in reports if report.policy}.values())
    totals = {kind: sum(counts) for kind, counts in daily.items()}
    return DomainSummary(
        domain,
        policies.most_common(1)[0][0] if policies else "",
        *_advice(reporters, totals),
        totals,
        [_EPOCH + timedelta(day) for day in days],
        daily,
        [source for kind in HEADINGS for source in _busiest(sources, kind)],
        reporters,
    )


def _busiest(sources: Sequence[Source], kind: Kind) -> list[Source]:
    return [source for source in sources if source.kind == kind][:_MOST_LISTED]


def _advice(reporters: Sequence[Reporter], totals: dict[Kind, int]) -> tuple[Readiness, str]:
    """Each reporter is weighed alone, so that no flood of passes from one can drown another's failures."""

    def is_notable(kind: Kind) -> bool:
        return any(by.messages[kind] > _TOLERATED_FAILURES * by.messages["passed"] for by in reporters)

    not_safe = "It is not safe to move to p=reject yet:"
    too_early = "It is too early to tell whether p=reject is safe:"
    if is_notable("own"):
        return "unsafe", f"{not_safe} {_messages(totals['own'])} from your own senders failed DMARC."
    if is_notable("doubtful"):
        failed = f"{_messages(totals['doubtful'])} failed DMARC from senders that may be yours"
        return "unsafe", f"{not_safe} {failed}, so first authenticate each one that you know."
    if any(by.unsigned > _TOLERATED_UNSIGNED * by.messages["passed"] for by in reporters):
        unsigned = _messages(sum(by.unsigned for by in reporters))
        return "unsafe", f"{not_safe} {unsigned} passed by SPF alone, which fails once mail is forwarded."
    if cut := next((by.name for by in reporters if by.is_incomplete), ""):
        return "unknown", f"{too_early} {cut} sent more reports than are kept."
    # Anybody can have any number of free-mail accounts, which are named by address.
    steady = [
        by
        for by in reporters
        if by.days >= LEAST_DAYS and by.messages["passed"] >= LEAST_PASSED and "@" not in by.name
    ]
    if len(steady) < LEAST_REPORTERS:
        needed = (
            f"{LEAST_REPORTERS} reporters that each saw {LEAST_PASSED} messages pass over {LEAST_DAYS} days"
        )
        return "unknown", f"{too_early} that takes {needed}."
    lost = f", though {_messages(totals['forwarded'])} failed after forwarding" if totals["forwarded"] else ""
    proviso = (
        "you know none of the senders listed as forged"
        if totals["forged"]
        else "all your senders were active"
    )
    return (
        "safe",
        f"By {len(steady)} reporters it looks safe to move to p=reject{lost}, provided that {proviso}.",
    )


def _messages(count: int) -> str:
    return f"{count:,} message{'s' * (count != 1)}"
