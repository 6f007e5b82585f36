"""See which logins may not send, and let them again."""

from mailguard.services.actor import Actor, Needs
from mailguard.store.throttle import accounts
from mailguard.store.throttle.accounts import NotStoppedError as NotStoppedError


@Needs("see")
def stopped_accounts(actor: Actor) -> list[accounts.Account]:
    return accounts.stopped_accounts(actor.config)


@Needs("configure")
def resume(actor: Actor, login: str) -> str:
    """Lift a suspension or a limit. Returns the account's name."""
    return accounts.resume(actor.config, login)
