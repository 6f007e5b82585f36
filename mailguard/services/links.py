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
from mailguard.delivery.notices import NoticeError, filter_name, send_notice
from mailguard.languages.reader import Reader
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
_RENEWAL, _RENEWAL_SECONDS = "link", 3600
_MOST_REVOKED = 5
_TABLES = ("link_keys", "listed", "turns")


class NoPagesError(MailguardError):
    """Users cannot reach their pages."""


class NotRenewedError(MailguardError):
    """No new link could be sent."""


class Visitor(NamedTuple):
    """Whom a link was made for."""

    user: User
    is_valid: bool
    """If not, the link has expired or was revoked, and can only have a new one sent."""


def public_url(config: Config) -> str:
    """Empty if users cannot reach their pages."""
    return (config.self_service.url or config.console.url).rstrip("/")


def link_terms(config: Config, reader: Reader) -> str:
    return reader.ngettext(
        "Links to your pages work for %(num)s day. "
        "Whoever has one can read your held mail, so do not forward this.",
        "Links to your pages work for %(num)s days. "
        "Whoever has one can read your held mail, so do not forward this.",
        config.self_service.link_days,
    )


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


def renew_link(user: User, reader: Reader) -> bool:
    """False if one was sent within the hour. It goes to their mailbox, so a stray old link gains nothing."""
    config, due = user.config, Round(int(time.time()), _RENEWAL_SECONDS)
    if not (address := digest_address(config, user.address, is_local=True)):
        raise NotRenewedError("this address is not written to")
    with open_mailings(config) as mailings, mailings.turn(_RENEWAL, user.person, due) as is_ours:
        if is_ours:
            link, opening = (
                make_link(config, mailings, address),
                reader.gettext("Here is the link that you asked for."),
            )
            text = f"{opening}\n\n{link}\n\n{link_terms(config, reader)}\n"
            subject = reader.gettext("The link to your held mail")
            try:
                send_notice(config, address, subject, text, author_name=filter_name(config, address, reader))
            except NoticeError as error:
                # A NoticeError may keep the turn, and the next try would be told that a link was sent.
                raise NotRenewedError(str(error)) from None
            record(user, "link", owners=[address])
    return is_ours


def make_link(config: Config, mailings: Mailings, address: str) -> str:
    person, now, database = config.people.person(address), int(time.time()), mailings.database
    with database.writing():
        key, *revoked = _keys(mailings, person)
        key = key or secrets.token_hex(32)
        database.query(
            "INSERT INTO link_keys VALUES (?, ?, ?) "
            "ON CONFLICT (person) DO UPDATE SET secret = excluded.secret, used_at = excluded.used_at",
            [person, " ".join([key, *revoked]), now],
        )
    claim = f"{_encoded(address.encode())}.{now + config.self_service.link_days * DAY_SECONDS}"
    return f"{public_url(config)}{PREFIX}/{_signed(key, claim)}/"


def visitor_of(config: Config, token: str) -> Visitor | None:
    """None unless we made it. It may have expired, or been revoked."""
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
        for age, key in enumerate(_keys(mailings, person)):
            if key and hmac.compare_digest(token, _signed(key, f"{name}.{expires}")):
                return Visitor(User(config, address), is_valid=not age and time.time() <= int(expires))
    return None


@Needs("configure", tenants=True)
def revoke_links(actor: Actor, user: str | None) -> int:
    """One person's, or with None everybody's. Returns how many people had any."""
    config, person, count = actor.config, None if user is None else person_for(actor, user), 0
    with contextlib.suppress(NoStoreError), open_mailings(config, create=False) as mailings:
        database = mailings.database
        with database.writing():
            for name, secret in database.query("SELECT person, secret FROM link_keys"):
                keys = secret.split(" ")
                if keys[0] and person in (None, name, config.people.person(name)) and reaches(actor, name):
                    revoked = " ".join(["", *keys[:_MOST_REVOKED]])
                    database.query("UPDATE link_keys SET secret = ? WHERE person = ?", [revoked, name])
                    database.query("DELETE FROM turns WHERE kind = ? AND person = ?", [_RENEWAL, name])
                    count += 1
    record(actor, "revoke-links", owners=[person or ""], count=count)
    return count


def erase_mailings(config: Config, is_theirs: Callable[[str], bool]) -> None:
    """Their links, and the record of their digests."""
    with contextlib.suppress(NoStoreError), open_mailings(config, create=False) as mailings:
        with mailings.database.writing():
            for table in _TABLES:
                rows = [
                    row for row in mailings.database.query(f"SELECT person FROM {table}") if is_theirs(row[0])
                ]
                mailings.database.execute_many(f"DELETE FROM {table} WHERE person = ?", rows)
        mailings.database.reclaim_space()


def _keys(mailings: Mailings, person: str) -> list[str]:
    """The key in force, which may be empty, and then those that were revoked."""
    rows = mailings.database.query("SELECT secret FROM link_keys WHERE person = ?", [person])
    return str(rows[0][0] if rows else "").split(" ")


def _signed(key: str, claim: str) -> str:
    return f"{claim}.{hmac.digest(key.encode(), claim.encode(), 'sha256')[:16].hex()}"


def _encoded(text: bytes) -> str:
    return urlsafe_b64encode(text).decode().rstrip("=")
