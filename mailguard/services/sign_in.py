"""Which operator a token, a link or a session stands for. Nothing is cached, so changes act at once."""

import contextlib
from collections.abc import Callable
from typing import Literal, cast

from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.core.addresses import canonical_address
from mailguard.delivery.notices import send_notice
from mailguard.message.parsed import as_far_as_readable
from mailguard.services.actor import Operator, Role, hiding_storage, housekeeper
from mailguard.services.audience import is_plain
from mailguard.services.audit import record
from mailguard.store.db.database import NoStoreError, StoreError
from mailguard.store.operators import LINK_SECONDS, Roster, id_of, links_in, looks_like, open_roster
from mailguard.store.operators import Account as Account

LINK_PATH = "/sign-in/link"
LINK_TERMS = f"It works once, within {LINK_SECONDS // 60} minutes."
MOST_ASKED_LINKS = 3


def acting(config: Config, account: Account, via: Literal["console", "api"]) -> Operator:
    return Operator(config, via, account.address, cast(Role, account.role), account.tenant)


def is_shut_out(config: Config, account: Account) -> bool:
    return bool(account.tenant) and account.tenant not in config.tenants


def is_operators_token(text: str) -> bool:
    """By its form alone."""
    return looks_like("token", text)


def by_id(config: Config, account_id: str) -> Account | None:
    return _find(config, lambda roster: roster.with_id(account_id))


def by_token(config: Config, text: str) -> Account | None:
    return _find(config, lambda roster: roster.holder_of("token", text))


def by_address(config: Config, address: str) -> Account | None:
    """Aliases are not followed: others may read the mail for those."""
    name, typed = canonical_address(address), address.partition("@")[0]
    # Outside ASCII, two mailboxes can have one lower case, as the Kelvin sign and K do.
    if not is_plain(name) or not (typed.isascii() or name.startswith(f"{typed}@")):
        return None
    return _find(config, lambda roster: roster.named(name))


def by_link(config: Config, text: str) -> Account | None:
    """The link stays unused."""
    return _find(config, lambda roster: roster.holder_of("link", text)) if looks_like("link", text) else None


def spend_link(config: Config, text: str) -> Account | None:
    if not by_link(config, text):
        return None
    with hiding_storage(), open_roster(config) as roster, roster.database.writing():
        account = roster.holder_of("link", text)
        roster.end(id_of(text))
    return account


def end_links_in(config: Config, raw: bytes) -> None:
    """Before a message is shown to an operator, who could else sign in as its recipient."""
    texts = [raw, *(text.utf8 for text in as_far_as_readable(raw).content.texts)]
    if ids := {id_of(link) for text in texts for link in links_in(text)}:
        with contextlib.suppress(NoStoreError), open_roster(config) as roster, roster.database.writing():
            for link_id in ids.intersection(roster.link_ids()):
                roster.end(link_id)


def mails_links_on_request(config: Config) -> bool:
    """Not with a provider, whose second factor and whose closing of accounts a link would get around."""
    if config.console.url and not config.console.oidc.issuer:
        with contextlib.suppress(StoreError), open_roster(config) as roster:
            return not roster.is_empty()
    return False


def ask_for_link(config: Config, address: str) -> None:
    """Anybody may ask. Only an operator is written to, and only a few times until a link is used."""
    if not (mails_links_on_request(config) and (account := by_address(config, address))):
        return
    with open_roster(config) as roster, roster.database.writing():
        if roster.unused_links(account) >= MOST_ASKED_LINKS:
            return
        text = roster.issue("link", account, "")
    record(housekeeper(config), "link", account.address, [owner_of(account.tenant)])
    send_link(config, account.address, link_to(config.console.url, text))


def link_to(console_url: str, text: str) -> str:
    return f"{console_url.rstrip('/')}{LINK_PATH}?token={text}"


def send_link(config: Config, address: str, link: str) -> None:
    text = (
        f"This link signs you in to the mail filter's console as {address}.\n\n{link}\n\n"
        f"{LINK_TERMS} Do not forward it. If you did not expect it, you can ignore it.\n"
    )
    send_notice(config, address, "Your link to the mail filter's console", text)


def _find(config: Config, look_up: Callable[[Roster], Account | None]) -> Account | None:
    with hiding_storage(), contextlib.suppress(NoStoreError), open_roster(config) as roster:
        if (account := look_up(roster)) and not is_shut_out(config, account):
            return account
    return None
