"""What an administrator should look into, as things stand now."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, zip_longest

import msgspec

from mailguard.config import Config
from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import RuleCode
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.records.history.figures import Figures
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.services.actor import cause_for
from mailguard.services.parts import PartStatus
from mailguard.services.trials import anybody_in
from mailguard.store.inspection import summarise
from mailguard.store.throttle.accounts import stopped_accounts

_BARRED = RuleCode.VIRUS, RuleCode.DENY_ADDRESS, RuleCode.DENY_DOMAIN, RuleCode.DENY_NETWORK
_SOON = timedelta(days=7)
"""So that a weekly report names a message before it goes."""
_MOST_JUDGED, _MOST_NAMED = 200, 10


class Concern(msgspec.Struct, frozen=True):
    kind: str
    sentence: str
    command: str = ""
    """What shows more."""
    details: list[str] = []


def present_concerns(config: Config, tenant: str) -> Iterator[Concern]:
    """A part that cannot be read is a concern too, and does not hide the others."""
    for part, find in {"store": _training, "logins": _logins, "quarantine": _expiring_ham}.items():
        try:
            yield from find(config, tenant)
        except (MailguardError, OSError) as error:
            yield Concern("unreadable", f"The {part} cannot be read: {cause_for(tenant, error)}.", "doctor")


def outages(parts: list[PartStatus]) -> Iterator[Concern]:
    for part in parts:
        if part.state == "failing" and part.since:
            cause = f"Since {part.since.astimezone():%Y-%m-%d %H:%M %Z}: {part.cause}"
            yield Concern(part.part, part.consequence, "doctor", [cause])


def concerns_in(figures: Figures, undecided: int) -> Iterator[Concern]:
    if figures.deferred:
        yield Concern(
            "deferred",
            f"Deferred, and not taken since: {counted(figures.deferred, 'message')}.",
            "history --status deferred",
            [f"The commonest reply: {figures.deferred_with}"],
        )
    if figures.faults:
        yield Concern("faults", f"A fault left {counted(figures.faults, 'message')} unscored. See the log.")
    if undecided:
        sentence = f"Waiting for your verdict: {counted(undecided, 'message')}."
        yield Concern("unsure", sentence, "console")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _training(config: Config, tenant: str) -> Iterator[Concern]:
    if sentence := summarise(config, tenant).untrained:
        yield Concern("untrained", sentence, "stats")


def _logins(config: Config, tenant: str) -> Iterator[Concern]:
    stopped = stopped_accounts(config) if config.outbound.has_limits else []
    if accounts := [
        account for account in stopped if not tenant or config.tenancy.of(account.login) == tenant
    ]:
        named = _some([f"{account.login} is {account.state}" for account in accounts])
        yield Concern("logins", f"{counted(len(accounts), 'login')} may not send.", "outbound list", named)


def _expiring_ham(config: Config, tenant: str) -> Iterator[Concern]:
    quarantine = Quarantine(config, tenant)
    until = datetime.now(UTC) + _SOON - timedelta(config.quarantine.days)
    listing = quarantine.search(HeldQuery(until=until.timestamp()))
    expiring = _likeliest_first(listing.messages)
    if listing.warning:
        yield Concern("unreadable", f"{listing.warning}.", "doctor")
    if not expiring:
        return
    # The rule that held a message would hold it again, so it is judged without rules, by today's lessons.
    tenants = {tenant: msgspec.structs.replace(config.tenants[tenant], rules=())} if tenant else {}
    engine, hams = Engine(msgspec.structs.replace(config, rules=(), tenants=tenants)), []
    envelope = Envelope(recipients=(anybody_in(config, tenant),) if tenant else ())
    for held in expiring[:_MOST_JUDGED]:
        try:
            raw = quarantine.read(held.id)[1]
        except MailguardError:
            continue  # It has just gone, or it is damaged and cannot be released.
        if engine.judge(Mail(envelope, raw)).overall.verdict == "ham":
            hams.append(held)
    if hams:
        sentence = f"Held mail that reads like ham expires within a week: {counted(len(hams), 'message')}"
        if len(expiring) > _MOST_JUDGED:
            sentence += f" of the {_MOST_JUDGED} that were looked at, out of {len(expiring):,}"
        hams.sort(key=lambda held: held.expires)
        named = [f"{held.id}  {held.author or held.sender}: {held.subject}" for held in hams]
        yield Concern("expiring", f"{sentence}.", "quarantine show ID", _some(named))


def _likeliest_first(messages: list[HeldMessage]) -> list[HeldMessage]:
    """The lowest scores first, and each rule in turn, as most rules give all their mail one score."""
    by_rule: dict[str, list[HeldMessage]] = {}
    for held in sorted(messages, key=lambda held: held.score):
        if (rule := held.holds[0].rule) not in _BARRED:
            by_rule.setdefault(rule, []).append(held)
    return list(filter(None, chain.from_iterable(zip_longest(*by_rule.values()))))


def _some(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_NAMED
    return [*lines[:_MOST_NAMED], *[f"and {more:,} more"] * (more > 0)]
