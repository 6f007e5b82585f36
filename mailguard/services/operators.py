"""Add and remove operators, and give them tokens and links. A tenant's admin manages only that tenant's."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple, cast

import msgspec

from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.core.addresses import domain_of, parse_user
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.history.database import NotFoundError
from mailguard.services.actor import RIGHTS, Actor, Needs, NotAllowedError, Operator, Role
from mailguard.services.audience import is_plain
from mailguard.services.audit import record
from mailguard.services.sign_in import is_shut_out, link_to, send_link
from mailguard.store.db.database import NoStoreError
from mailguard.store.operators import Account, Roster, id_of, open_roster

LONGEST_NAME = 60


class BadOperatorError(MailguardError):
    """That operator, token or link cannot be made."""


class Token(msgspec.Struct, frozen=True):
    id: str
    name: str
    made_by: str
    made_at: datetime


class NamedOperator(msgspec.Struct, frozen=True):
    address: str
    role: Role
    tenant: str
    """Empty for the whole site."""
    is_shut_out: bool
    """Their tenant has left the config, so nothing lets them in."""
    tokens: list[Token]
    made_for_others: list[Token]
    """These tokens end when this operator is removed, or is no longer an admin."""


class NewToken(NamedTuple):
    id: str
    text: str


@Needs("configure", tenants=True)
def list_operators(actor: Actor) -> list[NamedOperator]:
    with contextlib.suppress(NoStoreError), open_roster(actor.config) as roster, roster.database.reading():
        accounts = [account for account in roster.accounts() if _manages(actor, account)]
        return _described(actor.config, roster, accounts)
    return []


@Needs("configure", tenants=True)
def add(actor: Actor, address: str, role: str, tenant: str | None = None) -> NamedOperator:
    """Or give an operator another role. Without `tenant`, they get the actor's own scope."""
    if tenant == "":
        # As from a script's unset variable. It must not mean the whole site.
        raise BadOperatorError("the tenant's name is empty")
    config, address, tenant = actor.config, _address(address), tenant or _scope(actor)
    if role not in RIGHTS:
        raise BadOperatorError(f"the role must be one of {', '.join(RIGHTS)}")
    if _scope(actor) not in ("", tenant):
        raise NotAllowedError("you can add operators only to your own tenant")
    if tenant and tenant not in config.tenants:
        raise BadOperatorError(f"the config has no tenant {printable(tenant, 100)}")
    with open_roster(config, create=True) as roster, roster.database.writing():
        known = roster.named(address)
        # Any other address could be taken from its own tenant, or tried to learn who is an operator there.
        is_theirs = (
            _manages(actor, known) if known else config.tenancy.of_domain(domain_of(address)) == tenant
        )
        if _scope(actor) and not is_theirs:
            raise NotAllowedError(f"only an admin of the whole site can add {address}")
        # Neither a forgotten option nor a token that the old tenant's admin made may open other mail.
        if known and known.tenant != tenant:
            raise BadOperatorError(
                f"{address} is an operator of {known.tenant or 'the whole site'}; "
                "to move them, remove them first"
            )
        if known and known.role != role:
            _refuse_own(actor, known)
            roster.end_made_for_others(known)
        roster.put(address, role, tenant)
        [named] = _described(config, roster, [cast(Account, roster.named(address))])
    if not known or known.role != role:
        record(actor, "change-operator" if known else "add-operator", address, [owner_of(tenant)], role=role)
    return named


@Needs("configure", tenants=True)
def remove(actor: Actor, address: str) -> NamedOperator:
    """Their sessions, tokens and links end with them, and so do those that they made for others."""
    with _changing(actor, address) as (roster, account):
        _refuse_own(actor, account)
        [removed] = _described(actor.config, roster, [account])
        roster.remove(account)
    record(actor, "remove-operator", account.address, [owner_of(account.tenant)])
    return removed


@Needs("configure")
def remove_all_of(actor: Actor, tenant: str) -> int:
    """The tenant need not be in the config any more."""
    theirs = [named for named in list_operators(actor) if tenant and named.tenant == tenant]
    return len([remove(actor, named.address) for named in theirs])


@Needs("configure", tenants=True)
def new_token(actor: Actor, address: str, name: str = "") -> NewToken:
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise BadOperatorError(f"a token's name is one line of up to {LONGEST_NAME} characters")
    with _changing(actor, address) as (roster, account):
        _refuse_shut_out(actor.config, account)
        text = roster.issue("token", account, actor.name, name)
    record(actor, "add-token", account.address, [owner_of(account.tenant)], token=id_of(text))
    return NewToken(id_of(text), text)


@Needs("configure", tenants=True)
def revoke_token(actor: Actor, token_id: str) -> Token:
    for named in list_operators(actor):
        for token in named.tokens:
            if token.id == token_id:
                with _changing(actor, named.address) as (roster, _):
                    roster.end(token.id)
                record(actor, "revoke-token", named.address, [owner_of(named.tenant)], token=token.id)
                return token
    raise NotFoundError("there is no token with that id")


@Needs("configure", tenants=True)
def new_link(actor: Actor, address: str, console_url: str) -> str:
    with _changing(actor, address) as (roster, account):
        _refuse_shut_out(actor.config, account)
        text = roster.issue("link", account, actor.name)
    record(actor, "link", account.address, [owner_of(account.tenant)])
    return link_to(console_url, text)


@Needs("configure", tenants=True)
def mail_link(actor: Actor, address: str) -> None:
    if not actor.config.console.url:
        raise BadOperatorError("to mail links, set console.url to where browsers reach the console")
    send_link(actor.config, _address(address), new_link(actor, address, actor.config.console.url))


@contextlib.contextmanager
def _changing(actor: Actor, address: str) -> Iterator[tuple[Roster, Account]]:
    """Another tenant's operator is as unknown as one who does not exist."""
    address = _address(address)
    with contextlib.suppress(NoStoreError), open_roster(actor.config) as roster, roster.database.writing():
        if (account := roster.named(address)) and _manages(actor, account):
            yield roster, account
            return
    raise NotFoundError(f"{address} is not an operator")


def _described(config: Config, roster: Roster, accounts: list[Account]) -> list[NamedOperator]:
    tokens, by_maker = defaultdict(list), defaultdict(list)
    for token in roster.tokens():
        made_at = datetime.fromtimestamp(token.made_at, UTC)
        tokens[token.operator].append(shown := Token(token.id, token.name, token.made_by, made_at))
        by_maker[token.made_by].append(shown)
    return [
        NamedOperator(
            account.address,
            cast(Role, account.role),
            account.tenant,
            is_shut_out(config, account),
            tokens[account.id],
            [token for token in by_maker[account.address] if token not in tokens[account.id]],
        )
        for account in accounts
    ]


def _scope(actor: Actor) -> str:
    assert isinstance(actor, Operator)
    return actor.tenant


def _manages(actor: Actor, account: Account) -> bool:
    return _scope(actor) in ("", account.tenant)


def _refuse_own(actor: Actor, account: Account) -> None:
    """So the last admin cannot lock everybody out."""
    if account.address == actor.name and actor.via != "command":
        raise NotAllowedError("another admin must remove you or change your role")


def _refuse_shut_out(config: Config, account: Account) -> None:
    if is_shut_out(config, account):
        raise BadOperatorError(
            f"{account.address} is an operator of {account.tenant}, which the config lacks"
        )


def _address(text: str) -> str:
    with contextlib.suppress(ValueError):
        # The API has the address in its paths.
        if is_plain(address := parse_user(text)) and "/" not in address:
            return address
    raise BadOperatorError("an operator is named by a plain mail address, such as ann@example.org")
