"""`senders` and its subcommands."""

from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, tenant_option, with_settings

if TYPE_CHECKING:
    from mailguard.store.list_entries import ListAction

_senders_argument = click.argument("names", nargs=-1, required=True, metavar="SENDER...")


def _one_person(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    if text is not None and not text.strip():
        raise click.BadParameter("expected a mail address")
    return text or ""


_user_option = click.option("--user", metavar="ADDRESS", callback=_one_person, help="For this person alone.")


@click.group()
def senders() -> None:
    """Allow or block senders, for the site, a tenant or one person.

    A SENDER is an address, a domain or a network. These entries are kept in the store, and count beside
    people.allow and people.deny.
    """


@senders.command("list")
@_user_option
@tenant_option
@json_option
@with_settings
def list_senders(source: ConfigSource, user: str, tenant: str, as_json: bool) -> None:
    """List the entries, those of the config file too."""
    from mailguard.services.senders import listed_entries

    people = (actor := source.administrator(tenant)).config.people
    lists = {} if user or tenant else {"allow": people.allow, "block": people.deny}
    rows = [(action, str(party), "", "config") for action, parties in lists.items() for party in parties]
    rows += [(entry.action, entry.sender, entry.person, "store") for entry in listed_entries(actor, user)]
    if as_json:
        print_json(dict(zip(("action", "sender", "user", "kept_in"), row, strict=True)) for row in rows)
    elif not rows:
        click.echo("No sender is allowed or blocked.", err=True)
    else:
        for action, sender, person, kept_in in rows:
            click.echo(f"{action}  {sender}  for {person or 'the whole site'}  (in the {kept_in})")


@senders.command()
@_senders_argument
@_user_option
@tenant_option
@with_settings
def allow(source: ConfigSource, names: tuple[str, ...], user: str, tenant: str) -> None:
    """Take mail for ham when it is proven to come from this sender."""
    _add(source, "allow", names, user, tenant)


@senders.command()
@_senders_argument
@_user_option
@tenant_option
@with_settings
def block(source: ConfigSource, names: tuple[str, ...], user: str, tenant: str) -> None:
    """Take mail from this sender for spam."""
    _add(source, "block", names, user, tenant)


@senders.command()
@_senders_argument
@_user_option
@tenant_option
@with_settings
def remove(source: ConfigSource, names: tuple[str, ...], user: str, tenant: str) -> None:
    """Remove an entry from the store."""
    from mailguard.services.senders import remove_entry

    actor = source.administrator(tenant)
    for name in names:
        click.echo(f"Removed {remove_entry(actor, name, user).sender}.")


def _add(source: ConfigSource, action: "ListAction", names: tuple[str, ...], user: str, tenant: str) -> None:
    from mailguard.filter.engine import Engine
    from mailguard.services import outlook
    from mailguard.services.senders import add_entry

    actor = source.administrator(tenant)
    engine = Engine(actor.config)
    for name in names:
        click.echo((entry := add_entry(actor, action, name, user)).sentence)
        for found in outlook.of_entry(actor, engine, entry):
            if found.is_unproven or not found.meets(entry.label):
                click.echo(found.sentence(entry.label, names_recipients=True), err=True)
