"""`outbound` and its subcommands."""

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings


@click.group()
def outbound() -> None:
    """See which logins may not send, and let them again."""


@outbound.command("list")
@json_option
@with_settings
def list_stopped(source: ConfigSource, as_json: bool) -> None:
    """List the logins that are suspended, or at their limit of recipients."""
    from mailguard.services.outbound import stopped_accounts

    accounts = stopped_accounts(actor := source.administrator())
    if as_json:
        print_json(accounts)
    elif not actor.config.outbound.has_limits:
        click.echo("The config sets no outbound limits.", err=True)
    elif not accounts:
        click.echo("No login is limited or suspended.", err=True)
    else:
        for account in accounts:
            since = (
                f" since {account.suspended_at.astimezone():%Y-%m-%d %H:%M}" if account.suspended_at else ""
            )
            sent = f"recipients in the last hour: {account.recipients}, spam in the last day: {account.spam}"
            click.echo(f"{account.login}  {account.state}{since}  {sent}")


@outbound.command()
@click.argument("login")
@with_settings
def resume(source: ConfigSource, login: str) -> None:
    """Lift a suspension or a limit, and start the login's counts afresh."""
    from mailguard.services import outbound as service

    click.echo(f"{service.resume(source.administrator(), login)} may send again.")
