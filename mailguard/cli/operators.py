"""`operators` and its subcommands."""

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, overrides_setting, with_settings


@click.group()
def operators() -> None:
    """Named people for the console and the API, and their tokens."""


@operators.command()
@click.argument("address")
@click.option(
    "--role",
    required=True,
    type=click.Choice(["admin", "helpdesk", "viewer"]),
    help="A helpdesk changes no settings. A viewer changes nothing, and sees subjects but no other text.",
)
@click.option("--tenant", metavar="NAME", help="Keep them to this tenant's mail.")
@with_settings
def add(source: ConfigSource, address: str, role: str, tenant: str | None) -> None:
    """Add an operator, or give one another role."""
    from mailguard.services import operators as service

    named = service.add(source.administrator(), address, role, tenant)
    click.echo(f"{named.address} is now {named.role} of {named.tenant or 'the whole site'}.")
    click.echo(f"For a link that signs them in: mailguard operators link {named.address}", err=True)


@operators.command("list")
@json_option
@with_settings
def list_operators(source: ConfigSource, as_json: bool) -> None:
    """List the operators, and the ids of their tokens."""
    from mailguard.services import operators as service

    everybody = service.list_operators(source.administrator())
    if as_json:
        print_json(everybody)
        return
    if not everybody:
        click.echo("No operator has been added.", err=True)
    for named in everybody:
        note = "  (shut out: the config has no such tenant)" if named.is_shut_out else ""
        click.echo(f"{named.address}  {named.role}  {named.tenant or 'the whole site'}{note}")
        for token in named.tokens:
            made = f"made {token.made_at.astimezone():%Y-%m-%d %H:%M} by {token.made_by}"
            click.echo(f"  token {token.id}  {made}  {token.name}".rstrip())


@operators.command()
@click.argument("address")
@with_settings
def remove(source: ConfigSource, address: str) -> None:
    """Remove an operator. Their sessions, tokens and links end at once, with those that they made."""
    from mailguard.services import operators as service

    removed = service.remove(source.administrator(), address)
    click.echo(f"Removed {removed.address}.")
    for token in removed.made_for_others:
        click.echo(f"Revoked a token that they made for another: {token.id} {token.name}".rstrip())


@operators.command()
@click.argument("address")
@click.option("--name", default="", help="What it is for, to tell it from their other tokens.")
@with_settings
def token(source: ConfigSource, address: str, name: str) -> None:
    """Print a new token for the API. It cannot be shown again."""
    from mailguard.services.operators import new_token

    click.echo(new_token(source.administrator(), address, name).text)


@operators.command()
@click.argument("token_id", metavar="ID")
@with_settings
def revoke(source: ConfigSource, token_id: str) -> None:
    """End a token. `operators list` has its id."""
    from mailguard.services.operators import revoke_token

    click.echo(f"Revoked {revoke_token(source.administrator(), token_id).id}.")


@operators.command()
@click.argument("address")
@click.option("--mail", "by_mail", is_flag=True, help="Mail it to them instead.")
@overrides_setting("--http", "server.http", metavar="ADDR", help="Where the console listens.")
@with_settings
def link(source: ConfigSource, address: str, by_mail: bool) -> None:
    """Print a link that signs an operator in. It works once, within 15 minutes."""
    from mailguard.cli.console import console_url
    from mailguard.cli.quarantine import as_the_daemon_delivers
    from mailguard.services.actor import at_the_shell
    from mailguard.services.operators import mail_link, new_link

    if by_mail:
        mail_link(at_the_shell(as_the_daemon_delivers(source)), address)
        click.echo("The link was sent.")
    else:
        actor = source.administrator()
        click.echo(new_link(actor, address, console_url(source, actor.config)))
