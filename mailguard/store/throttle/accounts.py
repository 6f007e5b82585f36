"""What each login has sent, and which are suspended."""

import logging
from datetime import UTC, datetime
from typing import Literal

import msgspec

from mailguard.config import Config
from mailguard.config.checks import OutboundSettings
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.store.db.database import NoStoreError
from mailguard.store.throttle.table import (
    MINUTE,
    QUEUED_SPAM,
    RECIPIENTS,
    REFUSED,
    SPAM,
    SUSPENDED,
    UNTOLD,
    ThrottleTable,
    open_throttle,
)

log = logging.getLogger(__name__)

State = Literal["counted", "limited", "suspended"]


class NotStoppedError(MailguardError):
    """There is nothing to lift."""


class Account(msgspec.Struct, frozen=True):
    """A login that is limited or suspended."""

    login: str
    state: State
    recipients: int
    """In the last hour."""
    spam: int
    """In the last day."""
    suspended_at: datetime | None


def account_name(login: str, config: Config) -> str:
    """All of one person's logins, in any letter case, share their limits."""
    return printable(config.people.person(login) or login, 320)


def admit(table: ThrottleTable, name: str, recipients: int, settings: OutboundSettings) -> State:
    """Count the recipients of a message, unless it must wait."""
    if settings.suspend_after_spam and table.amount(SUSPENDED, name):
        return "suspended"
    if (most := settings.recipients_per_hour) and table.amount(RECIPIENTS, name) + recipients > most:
        table.add(REFUSED, [name], step=MINUTE)
        return "limited"
    table.add(RECIPIENTS, [name], recipients, step=MINUTE)
    table.remove(REFUSED, [name])
    return "counted"


def count_spam(table: ThrottleTable, name: str, queue_id: str, most: int) -> bool:
    """Whether this suspends the login. A queue may hand us one message many times, and it counts once."""
    if queue_id:
        if table.amount(QUEUED_SPAM, message := f"{name} {printable(queue_id, 100)}"):
            return False
        table.add(QUEUED_SPAM, [message])
    table.add(SPAM, [name], step=MINUTE)
    if table.amount(SPAM, name) < most or table.amount(SUSPENDED, name):
        return False
    table.add(SUSPENDED, [name])
    table.add(UNTOLD, [name])
    return True


def stopped_accounts(config: Config) -> list[Account]:
    try:
        with open_throttle(config, create=False) as table, table.reading():
            return _stopped(table, config.outbound)
    except NoStoreError:
        return []


def resume(config: Config, login: str) -> str:
    """Lift a suspension or a limit, and start the login's counts afresh. Returns the account's name."""
    stopped = {account.login for account in stopped_accounts(config)}
    # The aliases may have changed since it was stopped.
    name = login if login in stopped else account_name(login.strip(), config)
    if name not in stopped:
        raise not_stopped(name)
    with open_throttle(config) as table, table.writing():
        for kind in (SUSPENDED, UNTOLD, SPAM, RECIPIENTS, REFUSED):
            table.remove(kind, [name])
    log.info("the login %s may send again", name)
    return name


def not_stopped(name: str) -> NotStoppedError:
    return NotStoppedError(f"{name} is neither suspended nor limited")


def _stopped(table: ThrottleTable, settings: OutboundSettings) -> list[Account]:
    suspended = table.totals(SUSPENDED) if settings.suspend_after_spam else {}
    limited = set()
    if most := settings.recipients_per_hour:
        full = [name for name, sent in table.totals(RECIPIENTS).items() if sent.amount >= most]
        limited = {*full, *table.totals(REFUSED)}
    return [
        Account(
            name,
            "suspended" if name in suspended else "limited",
            table.amount(RECIPIENTS, name),
            table.amount(SPAM, name),
            datetime.fromtimestamp(suspended[name].first // 1000, UTC) if name in suspended else None,
        )
        for name in [*sorted(suspended), *sorted(limited - set(suspended))]
    ]
