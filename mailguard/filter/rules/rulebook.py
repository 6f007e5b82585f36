"""Rules, compiled so that many cost little more than one.

Each condition has a bit. One search of each topic sets the bits of all its conditions, and the rules are
worked through only for a combination of bits that has not been seen lately.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

from msgspec import UNSET

from mailguard.config.people import PeopleSettings
from mailguard.config.rules import Conditions, Rule
from mailguard.config.tenants import TENANT_PREFIX, Tenancy
from mailguard.core.addresses import canonical_address, parse_ip
from mailguard.core.reason import because, listing
from mailguard.core.verdict import BY_RULE, MATCHED, UNJUDGED, UNPROVEN, CheckResult
from mailguard.filter.checks.check import Mail
from mailguard.filter.rules.facts import AUTHOR, CHECK, HEADER, FactFinder, Facts, encoded
from mailguard.filter.rules.searching import Search

_PLAIN_TOPICS = ("recipient", "login", "subject", "text", "link", "attachment", "attachment_type")
_REMEMBERED = 4096


class Group(NamedTuple):
    """And, or and not, over conditions that may be unknown. Each condition is one bit of a number."""

    conditions: int
    """All of these must hold."""
    all_of: tuple["Group", ...]
    any_of: tuple["Group", ...]
    none_of: tuple["Group", ...]

    def holds(self, true: int, possible: int) -> bool:
        """Whether it surely holds. With the two swapped, whether it may. `possible` includes `true`."""
        return (
            self.conditions & true == self.conditions
            and all(group.holds(true, possible) for group in self.all_of)
            and (not self.any_of or any(group.holds(true, possible) for group in self.any_of))
            and not any(group.holds(possible, true) for group in self.none_of)
        )


class Findings(NamedTuple):
    """Conditions, as bits."""

    true: int
    unknown: int
    claimed: int
    """Those that would be true if From were believed."""
    personal: dict[str, int]
    """In place of `true`, for the people who have results of their own."""


class Rulebook:
    def __init__(self, rules: Sequence[Rule], people: PeopleSettings, tenancy: Tenancy | None = None) -> None:
        self._people, self._tenancy = people, tenancy
        self._count = 0
        self._topics: defaultdict[str, int] = defaultdict(int)
        self._expressions: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._networks: list[tuple[IPv4Network | IPv6Network, int]] = []
        self._limits: dict[str, list[tuple[float, bool, int]]] = {"size": [], "score": []}
        """(limit, whether the condition holds from it on or else below it, bit)"""
        self._rules: list[tuple[Rule, Group, int, bool]] = []
        """With all its bits, and whether it matches when none of them is set."""
        for rule in rules:
            first = self._count
            group = self._group(rule, rule.lets_in)
            self._rules.append((rule, group, (1 << self._count) - (1 << first), group.holds(0, 0)))
        self._searches = {topic: Search(found) for topic, found in self._expressions.items()}
        self._of_checks = sum(bits for topic, bits in self._topics.items() if topic.startswith(CHECK))
        self._finder = FactFinder(self._topics, tenancy)
        self._for_client = lru_cache(_REMEMBERED)(self._client_bits)
        self._for_recipient = lru_cache(_REMEMBERED)(self._recipient_bits)
        self._results = lru_cache(_REMEMBERED)(self._work_through)

    @property
    def topics(self) -> list[str]:
        return list(self._topics)

    def examine(self, mail: Mail) -> Findings:
        """Call this once the checks are done."""
        return self.search(self._finder.facts_of(mail))

    def examine_kept(self, mail: Mail, size: int, author: str, lacking: Iterable[str]) -> Findings:
        """For mail from the history, which has no bytes, and of some topics perhaps not everything."""
        facts = self._finder.facts_of(mail)
        facts.size = size
        # Whether a signature vouches for the author can turn on the bytes of the body.
        facts.add_senders(mail.message.authors, mail.envelope.sender, author)
        facts.incomplete.update(lacking)
        return self.search(facts)

    def search(self, facts: Facts) -> Findings:
        """All that does not turn on a recipient's address or score."""
        true, unknown, claimed = self._found_in(facts), 0, 0
        for topic in facts.incomplete:
            unknown |= self._topics.get(topic, 0)
        if facts.claimed_authors and AUTHOR in self._searches:
            claimed = self._searches[AUTHOR].found_in(facts.claimed_authors)
        if not facts.client:
            unknown |= self._topics.get("client", 0)
        elif self._networks:
            true |= self._for_client(facts.client)
        true |= self._within_limits("size", facts.size)
        personal = {
            person: true & ~self._of_checks | self._found_in(theirs)
            for person, theirs in facts.personal.items()
        }
        return Findings(true, unknown, claimed, personal)

    def results(self, findings: Findings, recipient: str, score: float | None) -> tuple[CheckResult, ...]:
        """In the rules' order. There is no score while the model is untrained."""
        return self._results(*self._completed(findings, recipient, score))

    def unknown_topics(self, name: str, findings: Findings, recipient: str, score: float | None) -> list[str]:
        """What keeps that rule from being judged."""
        bits = next(bits for rule, _, bits, _ in self._rules if rule.name == name)
        return self._topics_of(bits & self._completed(findings, recipient, score)[1])

    def _found_in(self, facts: Facts) -> int:
        true = 0
        for topic, texts in facts.texts.items():
            if texts and (search := self._searches.get(topic)):
                true |= search.found_in(texts)
        return true

    def _topics_of(self, bits: int) -> list[str]:
        return [topic for topic, theirs in self._topics.items() if theirs & bits]

    def _completed(self, findings: Findings, recipient: str, score: float | None) -> tuple[int, int, int]:
        true, unknown, claimed, personal = findings
        if personal:
            if self._tenancy:
                true = personal.get(TENANT_PREFIX + self._tenancy.of(recipient), true)
            true = personal.get(self._people.person(recipient), true)
        if not recipient:
            unknown |= self._topics.get("recipient", 0)
        elif "recipient" in self._searches:
            true |= self._for_recipient(recipient)
        if score is None:
            unknown |= self._topics.get("score", 0)
        else:
            true |= self._within_limits("score", score)
        return true, unknown & ~true, claimed

    def _work_through(self, true: int, unknown: int, claimed: int) -> tuple[CheckResult, ...]:
        results, possible = [], true | unknown
        at_most = possible | claimed
        for rule, group, bits, needs_none in self._rules:
            if not (bits & at_most or needs_none) or group.conditions & at_most != group.conditions:
                continue
            matches = group.holds(true, possible)
            if matches:
                results.append(_match(rule))
            elif group.holds(possible, true):
                reason = because("rule-unjudged", listing(self._topics_of(bits & unknown)))
                results.append(CheckResult(UNJUDGED, rule.name, reason))
            if claimed & bits and matches != group.holds(true | claimed, possible | claimed):
                results.append(CheckResult(UNPROVEN, rule.name, because("rule-unproven")))
        return tuple(results)

    def _client_bits(self, client: str) -> int:
        host = parse_ip(client)
        return sum({bit for network, bit in self._networks if host in network})

    def _recipient_bits(self, address: str) -> int:
        forms = {canonical_address(address), self._people.person(address)}
        return self._searches["recipient"].found_in(encoded(forms))

    def _within_limits(self, topic: str, value: float) -> int:
        return sum([bit for limit, above, bit in self._limits[topic] if (value >= limit) == above])

    def _group(self, conditions: Conditions, lets_in: bool) -> Group:
        bits = 0
        for topic, expressions in _searched(conditions, lets_in):
            bits |= (bit := self._new_condition(topic))
            for expression in expressions:
                self._expressions[topic][expression] = self._expressions[topic].get(expression, 0) | bit
        if conditions.client:
            bits |= (bit := self._new_condition("client"))
            self._networks += [(client.network, bit) for client in conditions.client]
        for topic, limit, above in _limited(conditions):
            bits |= (bit := self._new_condition(topic))
            self._limits[topic].append((limit, above, bit))
        return Group(
            bits,
            tuple(self._group(group, lets_in) for group in conditions.all_of),
            tuple(self._group(group, lets_in) for group in conditions.any_of),
            tuple(self._group(group, not lets_in) for group in conditions.exceptions),
        )

    def _new_condition(self, topic: str) -> int:
        bit = 1 << self._count
        self._count += 1
        self._topics[topic] |= bit
        return bit


def _searched(conditions: Conditions, lets_in: bool) -> Iterable[tuple[str, list[str]]]:
    patterns = [(topic, getattr(conditions, topic)) for topic in _PLAIN_TOPICS]
    patterns.append((AUTHOR if lets_in else "sender", conditions.sender))
    patterns += [(HEADER + name.lower(), values) for name, values in conditions.header.items()]
    yield from ((topic, [value.expression for value in values]) for topic, values in patterns if values)
    if conditions.attachment_problem:
        yield "attachment_problem", [f"^{problem}$" for problem in conditions.attachment_problem]
    for name, outcomes in conditions.check.items():
        yield CHECK + name, [f"^{re.escape(outcome)}$" for outcome in outcomes]


def _limited(conditions: Conditions) -> Iterable[tuple[str, float, bool]]:
    if conditions.size_above is not UNSET:
        yield "size", conditions.size_above.bytes + 1, True
    if conditions.size_below is not UNSET:
        yield "size", conditions.size_below.bytes, False
    if conditions.score_above is not UNSET:
        yield "score", conditions.score_above, True
    if conditions.score_below is not UNSET:
        yield "score", conditions.score_below, False


def _match(rule: Rule) -> CheckResult:
    if rule.action is UNSET:
        reason = because("rule-leans", rule.name, rule.lean or 0)
    else:
        reason = because("rule-asks", rule.name, rule.action)
    return CheckResult(
        MATCHED, rule.name, reason, "rule", BY_RULE + rule.name, lean=rule.lean or 0, action=rule.action or ""
    )
