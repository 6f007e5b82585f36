"""DNS lists of addresses and of domains (RFC 5782). A list is believed only while it passes its tests."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Literal, NamedTuple

from mailguard.authentication.dns.list_subjects import (
    MAX_DOMAINS,
    Subject,
    address_subject,
    host_subjects,
    within_budget,
)
from mailguard.authentication.dns.resolver import DnsError, Lookups, Resolver
from mailguard.authentication.dns.wire import RecordType
from mailguard.config.dns_list import DnsListEntry
from mailguard.core.reason import Reason, about, because, listing

log = logging.getLogger(__name__)

TEST_EVERY_SECONDS = 300
RETEST_FAILING_SECONDS = 30
CONFIRM_AFTER_SECONDS = 10
"""A listing or an error code has the list tested anew if its last test is older than this."""
TEST_TIMEOUT_SECONDS = 5

# Beside 127.255.255.0/24: a refusal by SURBL and URIBL, one by URIBL and DNSWL, and DBL's for an address.
_ERROR_CODES = frozenset(map(IPv4Address, ["127.0.0.1", "127.0.0.255", "127.0.1.255"]))


_MAPPED = ".0.0.0.0.0.f.7.f.f.f.f" + ".0" * 20
# Each pair is one that must be listed and one that must not. A list need have only one of its pairs.
_ADDRESS_TESTS = [
    (Subject("127.0.0.2", "2.0.0.127"), Subject("127.0.0.1", "1.0.0.127")),
    (Subject("::ffff:7f00:2", "2" + _MAPPED), Subject("::ffff:7f00:1", "1" + _MAPPED)),
]
_INVALID = Subject("invalid", "invalid")


class Health(NamedTuple):
    state: Literal["untested", "working", "failing"]
    reason: str | Reason = ""


class Listing(NamedTuple):
    subject: str
    codes: tuple[str, ...]


class ListResult(NamedTuple):
    name: str
    """The list's, without its key."""
    outcome: Literal["listed", "clear", "error", "skipped"]
    """Skipped: there was nothing that may be asked about."""
    reason: Reason
    listings: tuple[Listing, ...] = ()
    unasked: int = 0
    """Domains that were left out for their number. So many are a sign in themselves."""


class DnsList:
    """One for each worker, since it remembers its health."""

    def __init__(self, entry: DnsListEntry, kind: Literal["addresses", "domains"]) -> None:
        self.name, self.kind = entry.name, kind
        self.health = Health("untested")
        self.max_queries = 1 if kind == "addresses" else MAX_DOMAINS
        """What one message can spend on this list."""
        self._entry = entry
        self._suffix = "." + entry.zone
        self._tested_at = -math.inf
        self._testing: asyncio.Task[Health] | None = None

    async def test(self, resolver: Resolver, timeout_seconds: float = TEST_TIMEOUT_SECONDS) -> Health:
        """Tests the list now (section 5), and sets `health`."""
        try:
            fault = await self._find_fault(resolver.lookups(timeout_seconds, 4))
        except DnsError as error:
            fault = str(error)
        was_failing = self.health.state == "failing"
        if fault and not was_failing:
            log.warning("The DNS list %s is set aside: %s", self.name, fault)
        elif was_failing and not fault:
            log.info("The DNS list %s works again", self.name)
            resolver.forget_zone(self._entry.zone)  # What it said while it was failing.
        self.health = Health("failing", fault) if fault else Health("working")
        self._tested_at = time.monotonic()
        return self.health

    async def _find_fault(self, lookups: Lookups) -> str | Reason:
        names = filter(None, [self._entry.provider.test_domain, "test"])
        tests = _ADDRESS_TESTS if self.kind == "addresses" else [(Subject(n, n), _INVALID) for n in names]
        for present, absent in tests:
            for subject in (present, absent):
                lookups.resolver.forget(subject.labels + self._suffix, RecordType.A)
                lookups.start(subject.labels + self._suffix, RecordType.A)
            listed = await lookups.a(present.labels + self._suffix)
            if fault := _error_in(listed):
                return fault
            if await lookups.a(absent.labels + self._suffix):
                return because("dns-list-lists-all", absent.text)
            if listed:
                return ""
        return because("dns-list-gone", tests[0][0].text)

    def _test_if_older(self, seconds: float, resolver: Resolver) -> asyncio.Task[Health] | None:
        if time.monotonic() - self._tested_at < seconds:
            return None
        if self._testing is None or self._testing.done():
            self._testing = asyncio.create_task(self.test(resolver))
        return self._testing

    def _from_cache(
        self, lookups: Lookups, subjects: Sequence[Subject], unasked: int
    ) -> "ListResult | _Answers":
        """The result, if it needs no waiting. Otherwise what is known so far."""
        if not self._entry.provider.takes_addresses:
            subjects = [subject for subject in subjects if subject.text == subject.labels]
        if not subjects:
            return ListResult(self.name, "skipped", about(self.name), (), unasked)
        if lookups.trace is not None:
            lookups.trace.conceal(self._entry.zone, self.name)
        if self.health.state == "failing":
            self._test_if_older(RETEST_FAILING_SECONDS, lookups.resolver)
            return self._set_aside()
        self._test_if_older(TEST_EVERY_SECONDS, lookups.resolver)
        answers = _Answers(subjects, unasked)
        for subject in subjects:
            codes = lookups.cached(subject.labels + self._suffix, RecordType.A)
            if codes is None:
                answers.missing.append(subject)
            elif codes:
                answers.codes[subject] = codes
        is_stale = answers.codes and time.monotonic() - self._tested_at >= CONFIRM_AFTER_SECONDS
        if answers.missing or is_stale or self.health.state == "untested":
            return answers
        return self._result(answers)

    async def _complete(self, lookups: Lookups, answers: "_Answers") -> ListResult:
        if self.health.state == "untested" and (refusal := await self._confirm(lookups)):
            return refusal
        chosen = within_budget(answers.missing)
        answers.unasked += len(answers.missing) - len(chosen)
        for subject in chosen:
            lookups.start(subject.labels + self._suffix, RecordType.A)
        for subject in chosen:
            try:
                codes = await lookups.a(subject.labels + self._suffix)
            except DnsError as error:
                answers.error = str(error)
                continue
            if codes:
                answers.codes[subject] = codes
                # Now, since a name that gets no answer may use up the rest of the time.
                self._test_if_older(CONFIRM_AFTER_SECONDS, lookups.resolver)
        if answers.codes and (refusal := await self._confirm(lookups)):
            return refusal
        return self._result(answers)

    async def _confirm(self, lookups: Lookups) -> ListResult | None:
        """None if the list passed a test just now. Waits for one no longer than the message may."""
        if test := self._test_if_older(CONFIRM_AFTER_SECONDS, lookups.resolver):
            await asyncio.wait([test], timeout=lookups.seconds_left)
            if not test.done():
                return self._error(because("dns-list-test-late"))
        return None if self.health.state == "working" else self._set_aside()

    def _set_aside(self) -> ListResult:
        return ListResult(self.name, "error", because("dns-list-set-aside", self.name, self.health.reason))

    def _error(self, reason: str | Reason, unasked: int = 0) -> ListResult:
        return ListResult(self.name, "error", about(self.name, reason), (), unasked)

    def _result(self, answers: "_Answers") -> ListResult:
        listings, error, unasked = [], answers.error, answers.unasked
        for subject, codes in answers.codes.items():
            if answers.codes.get(Subject(subject.within, subject.within)) == codes:
                continue  # The list gives its domain's answer for every host.
            if fault := _error_in(codes):
                error = fault
            elif counted := sorted(filter(self._entry.counts, codes)):
                listings.append(Listing(subject.text, tuple(map(str, counted))))
        if listings:
            shown = [
                because("dns-list-entry", subject, listing(codes[:4])) for subject, codes in listings[:3]
            ]
            reason = about(self.name, listing(shown, len(listings) - 3))
            return ListResult(self.name, "listed", reason, tuple(listings), unasked)
        if error:
            return self._error(error, unasked)
        what = answers.subjects[0].text if len(answers.subjects) == 1 else because("dns-list-domains")
        what = because("dns-list-unasked", what, unasked) if unasked else what
        return ListResult(self.name, "clear", about(self.name, what), (), unasked)


class _Answers:
    """What one list has said about one message."""

    def __init__(self, subjects: Sequence[Subject], unasked: int) -> None:
        self.subjects = subjects
        self.codes: dict[Subject, Sequence[IPv4Address]] = {}
        self.missing: list[Subject] = []
        self.error: str | Reason = ""
        self.unasked = unasked


async def check_address(
    lookups: Lookups, lists: Sequence[DnsList], address: IPv4Address | IPv6Address
) -> list[ListResult]:
    """A result for each list."""
    subject = address_subject(address)
    return await _check(lookups, lists, [subject] if subject else [])


async def check_domains(lookups: Lookups, lists: Sequence[DnsList], hosts: Iterable[str]) -> list[ListResult]:
    """A result for each list. Put first the hosts that matter most: the sender's, then visible links'.

    Every domain whose answer is cached is checked, so one that was found listed cannot hide among decoys.
    """
    return await _check(lookups, lists, *host_subjects(hosts)) if lists else []


async def _check(
    lookups: Lookups, lists: Sequence[DnsList], subjects: Sequence[Subject], unasked: int = 0
) -> list[ListResult]:
    results, waits = {}, {}
    for dns_list in lists:
        known = dns_list._from_cache(lookups, subjects, unasked)
        if isinstance(known, ListResult):
            results[dns_list] = known
        else:
            waits[dns_list] = dns_list._complete(lookups, known)
    if len(waits) > 1:
        results.update(zip(waits, await asyncio.gather(*waits.values()), strict=True))
    else:
        for dns_list, wait in waits.items():
            results[dns_list] = await wait
    return [results[dns_list] for dns_list in lists]


def _error_in(codes: Iterable[IPv4Address]) -> str | Reason:
    for code in codes:
        if code.packed[0] != 127:
            return because("dns-list-odd-answer", str(code))
        if code in _ERROR_CODES or code.packed.startswith(b"\x7f\xff\xff"):
            return because("dns-list-error-code", str(code))
    return ""
