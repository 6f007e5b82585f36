"""Links to one person's page. Each person has a key of their own, which every host can read."""

import contextlib
import hmac
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.delivery.mailings import DAY_SECONDS, Mailings, Round, open_mailings
from mailguard.delivery.notices import send_notice
from mailguard.services.actor import (
    Actor,
    BadUserError,
    Needs,
    User,
    person_for,
    reaches,
)
from mailguard.services.audience import digest_address, is_plain
from mailguard.services.audit import record
from mailguard.store.db.database import NoStoreError

PREFIX = "/my"
_LONGEST_TOKEN = 1000
_RENEWAL_SECONDS = 3600
_TABLES = ("link_keys", "listed", "turns")


class NoPagesError(MailguardError):
    """Users cannot reach their pages."""


class Visitor(NamedTuple):
    """Whom a link was made for."""

    user: User
    expires: int


def public_url(config: Config) -> str:
    """Empty if users cannot reach their pages."""
    return (config.self_service.url or config.console.url).rstrip("/")


def link_terms(config: Config) -> str:
    days = config.self_service.link_days
    return f"The link works for {days} days. Whoever has it can read your held mail, so do not forward this."


@Needs("configure", tenants=True)
def link_for(actor: Actor, address: str) -> str:
    if not public_url(actor.config):
        raise NoPagesError("set self_service.url to where users' browsers reach server.http")
    if not is_plain(address):
        raise BadUserError("expected a plain mail address, such as ann@example.org")
    person_for(actor, address)  # It refuses somebody outside the actor's tenant.
    with open_mailings(actor.config) as mailings:
        link = make_link(actor.config, mailings, address)
    record(actor, "link", owners=[address])
    return link


def renew_link(user: User) -> bool:
    """False if they cannot be written to. It goes to their mailbox, so a stray old link gains nothing."""
    config, due = user.config, Round(int(time.time()), _RENEWAL_SECONDS)
    if not (address := digest_address(config, user.address, is_local=True)):
        return False
    with open_mailings(config) as mailings, mailings.turn("link", user.person, due) as is_ours:
        if is_ours:
            link = make_link(config, mailings, address)
            text = f"Here is the link that you asked for.\n\n{link}\n\n{link_terms(config)}\n"
            send_notice(config, address, "The link to your mail filter's page", text)
            record(user, "link", owners=[address])
    return True


def make_link(config: Config, mailings: Mailings, address: str) -> str:
    person, now, database = config.people.person(address), int(time.time()), mailings.database
    with database.writing():
        database.query(
            "INSERT INTO link_keys VALUES (?, ?, ?) "
            "ON CONFLICT (person) DO UPDATE SET used_at = excluded.used_at",
            [person, secrets.token_hex(32), now],
        )
        key = _key(mailings, person)
    claim = f"{_encoded(address.encode())}.{now + config.self_service.link_days * DAY_SECONDS}"
    return f"{public_url(config)}{PREFIX}/{_signed(key, claim)}/"


def visitor_of(config: Config, token: str) -> Visitor | None:
    """None unless we made it. It may have expired."""
    try:
        name, expires, _ = token[:_LONGEST_TOKEN].split(".")
        address = urlsafe_b64decode(name + "==").decode()
    except ValueError:
        return None
    if not (token.isascii() and is_plain(address)):
        return None
    # If an alias now leads to somebody else, the key is another, so their mail stays closed.
    person = config.people.person(address)
    with contextlib.suppress(NoStoreError), open_mailings(config, create=False) as mailings:
        if (key := _key(mailings, person)) and hmac.compare_digest(token, _signed(key, f"{name}.{expires}")):
            return Visitor(User(config, address), int(expires))
    return None


@Needs("configure", tenants=True)
def revoke_links(actor: Actor, user: str | None) -> int:
    """One person's, or with None everybody's. Returns how many people had any."""
    config, person = actor.config, None if user is None else person_for(actor, user)
    count = _erase(
        config,
        ("link_keys",),
        lambda name: person in (None, name, config.people.person(name)) and reaches(actor, name),
    )
    record(actor, "revoke-links", owners=[person or ""], count=count)
    return count


def erase_mailings(config: Config, is_theirs: Callable[[str], bool]) -> None:
    """Their links, and the record of their digests."""
    _erase(config, _TABLES, is_theirs)


def _erase(config: Config, tables: tuple[str, ...], is_theirs: Callable[[str], bool]) -> int:
    count = 0
    with contextlib.suppress(NoStoreError), open_mailings(config, create=False) as mailings:
        with mailings.database.writing():
            for table in tables:
                rows = [
                    row for row in mailings.database.query(f"SELECT person FROM {table}") if is_theirs(row[0])
                ]
                mailings.database.execute_many(f"DELETE FROM {table} WHERE person = ?", rows)
                count += len(rows)
        mailings.database.reclaim_space()
    return count


def _key(mailings: Mailings, person: str) -> str:
    rows = mailings.database.query("SELECT secret FROM link_keys WHERE person = ?", [person])
    return str(rows[0][0]) if rows else ""


def _signed(key: str, claim: str) -> str:
    return f"{claim}.{hmac.digest(key.encode(), claim.encode(), 'sha256')[:16].hex()}"


def _encoded(text: bytes) -> str:
    return urlsafe_b64encode(text).decode().rstrip("=")
