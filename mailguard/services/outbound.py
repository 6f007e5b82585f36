"""See which logins may not send, and let them again."""

from mailguard.services.actor import Actor, Needs, reaches
from mailguard.services.audit import record
from mailguard.store.throttle import accounts
from mailguard.store.throttle.accounts import Account as Account
from mailguard.store.throttle.accounts import NotStoppedError as NotStoppedError


@Needs("see", tenants=True)
def stopped_accounts(actor: Actor) -> list[Account]:
    return [account for account in accounts.stopped_accounts(actor.config) if reaches(actor, account.login)]


@Needs("configure", tenants=True)
def resume(actor: Actor, login: str) -> str:
    """Lift a suspension or a limit. Returns the account's name."""
    if not reaches(actor, login.strip()):
        raise accounts.not_stopped(accounts.account_name(login.strip(), actor.config))
    name = accounts.resume(actor.config, login)
    record(actor, "resume", owners=[name])
    return name
