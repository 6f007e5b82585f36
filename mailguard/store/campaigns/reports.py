"""Reports: the recent lessons that have a fingerprint, and hits on traps.

Who said what is read from the lessons each time, so whatever changes a lesson changes its report.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

import msgspec

from mailguard.campaigns.fingerprint import Fingerprint
from mailguard.config.tenants import owner_of
from mailguard.core.verdict import Label
from mailguard.store.db.database import Database, checksum, placeholders
from mailguard.store.lessons import SITE, USER_PREFIX, chunks
from mailguard.store.presumed import TRAP

Standing = Literal["unjudged", "marked", "spam", "ham"]
"""`marked` rests on a lone user or on traps, `spam` on an administrator or two users. `ham` is ended."""

REPORT_SECONDS = 14 * 86400
MOST_OF_A_LABEL = 3000
_HAM_SECONDS = 90 * 86400
_MOST_OF_A_USER, _MOST_OF_TRAPS, _MOST_OF_A_TENANT = 200, 1000, 1000


class Report(msgspec.Struct, frozen=True, array_like=True, gc=False):
    digest: bytes
    label: Label
    person: str
    """Empty for the site. A tenant, and its traps, have the name that `owner_of` gives."""
    teacher: str
    time: int
    is_trap: bool = False

    @property
    def is_administrators(self) -> bool:
        return not self.person and not self.is_trap


def standing_of(reports: Collection[Report]) -> Standing:
    if any(report.label == "ham" for report in reports):
        return "ham"
    people = {report.person for report in reports if not report.is_trap}
    if len(people) > 1 or SITE in people:
        return "spam"
    return "marked" if reports else "unjudged"


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, fingerprints: Mapping[bytes, Fingerprint], now: int, is_trap: bool = False, tenant: str = ""
    ) -> None:
        """By digest. Their lessons must be in the store already. One that two tenants add is neither's."""
        packed = {digest: msgspec.msgpack.encode(made) for digest, made in fingerprints.items()}
        self._database.execute_many(
            "INSERT INTO fingerprints VALUES (?, ?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE SET "
            + "trapped_at = excluded.trapped_at, " * is_trap
            + "tenant = CASE fingerprints.tenant WHEN excluded.tenant THEN excluded.tenant ELSE '' END",
            [(digest, now * is_trap, data, checksum(data), tenant) for digest, data in packed.items()],
        )
        self.prune(now)

    def forget_traps(self, digests: Sequence[bytes], tenant: str = "") -> list[bytes]:
        """Returns those that had hit one. A tenant can forget only its own."""
        rows = self._database.query("SELECT digest, tenant FROM fingerprints WHERE trapped_at > 0")
        trapped = {digest for digest, whose in rows if tenant in ("", whose)}
        found = list(trapped.intersection(digests))
        sql = "UPDATE fingerprints SET trapped_at = 0 WHERE digest = ?"
        self._database.execute_many(sql, [(digest,) for digest in found])
        return found

    def erase_tenant(self, tenant: str) -> None:
        self._database.query("DELETE FROM fingerprints WHERE tenant = ?", [tenant])

    def prune(self, now: int) -> None:
        kept = {report.digest for report in self.recent(now)}
        stored = self._database.query("SELECT digest FROM fingerprints")
        for some in chunks([digest for (digest,) in stored if digest not in kept]):
            self._database.query(f"DELETE FROM fingerprints WHERE digest IN ({placeholders(some)})", some)

    def recent(self, now: int) -> list[Report]:
        """Newest first. No user or tenant, and no stranger who feeds a trap, can crowd out the others."""
        rows = self._database.query(
            "SELECT taught_at, digest, label, layer, teacher FROM lessons "
            "WHERE digest IN (SELECT digest FROM fingerprints) AND presumed = 0 AND taught_at > ?",
            [now - _HAM_SECONDS],
        )
        reports = [
            Report(digest, label, layer.removeprefix(USER_PREFIX), teacher, time)
            for time, digest, label, layer, teacher in rows
            if layer == SITE or layer.startswith(USER_PREFIX)
        ]
        known = self._database.query(
            "SELECT digest, trapped_at, tenant FROM fingerprints WHERE trapped_at > 0 OR tenant != ''"
        )
        reports += [
            Report(digest, "spam", owner_of(tenant), TRAP, time, True)
            for digest, time, tenant in known
            if time
        ]
        reports.sort(key=lambda report: (report.time, report.digest, report.person), reverse=True)
        reports = _within_tenants_shares(reports, {digest: tenant for digest, _, tenant in known if tenant})
        ham = [report for report in reports if report.label == "ham"]
        # A campaign must not outlive the ham lesson that ended it.
        since = max(now - REPORT_SECONDS, ham[MOST_OF_A_LABEL].time if len(ham) > MOST_OF_A_LABEL else 0)
        spam = _within_shares(report for report in reports if report.label == "spam" and report.time > since)
        return spam[:MOST_OF_A_LABEL] + ham[:MOST_OF_A_LABEL]

    def packed(self, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        """The fingerprints that are undamaged, in MessagePack."""
        found = {}
        for some in chunks(digests):
            sql = "SELECT digest, fingerprint, checksum FROM fingerprints "
            sql += f"WHERE digest IN ({placeholders(some)})"
            for digest, data, expected in self._database.query(sql, some):
                if type(data) is bytes and checksum(data) == expected:
                    found[digest] = data
        return found


def _within_shares(reports: Iterable[Report]) -> list[Report]:
    counts: Counter[str] = Counter()
    kept = []
    for report in reports:
        if not report.is_administrators:
            counts[report.person] += 1
            if counts[report.person] > (_MOST_OF_TRAPS if report.is_trap else _MOST_OF_A_USER):
                continue
        kept.append(report)
    return kept


def _within_tenants_shares(reports: Iterable[Report], tenants: Mapping[bytes, str]) -> list[Report]:
    counts: Counter[tuple[str, bool]] = Counter()
    kept = []
    for report in reports:
        if tenant := tenants.get(report.digest):
            counts[tenant, report.is_trap] += 1
            if counts[tenant, report.is_trap] > _MOST_OF_A_TENANT:
                continue
        kept.append(report)
    return kept
