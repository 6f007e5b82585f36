"""`users` and its subcommands."""

import time
from typing import get_args

import click

from mailguard.cli.options import ConfigSource, mail_address, with_settings
from mailguard.config.cutoffs import Filtering
from mailguard.core.addresses import readable


@click.group()
def users() -> None:
    """Digests of held mail, links to users' own pages, and what users chose there."""


@users.command()
@with_settings
def digest(source: ConfigSource) -> None:
    """Send digests now, to those who have had none since the last were due."""
    from mailguard.console.quarantine_digest import latest_round, send_round

    config = source.load()
    click.echo(f"Digests sent: {send_round(config, latest_round(config), time.time())}.")


@users.command()
@click.argument("address", callback=mail_address)
@with_settings
def link(source: ConfigSource, address: str) -> None:
    """Print a link to one person's page, to give to them alone."""
    from mailguard.services.actor import BadUserError
    from mailguard.services.links import link_for

    try:
        click.echo(link_for(source.administrator(), address))
    except BadUserError as error:
        raise click.BadParameter(str(error), param_hint="ADDRESS") from None


@users.command()
@click.argument("address", required=False, callback=mail_address)
@click.option("--all", "everybody", is_flag=True, help="Everybody's links.")
@with_settings
def revoke(source: ConfigSource, address: str, everybody: bool) -> None:
    """End every link that a person has been given. Their next digest has a new one."""
    from mailguard.services.links import revoke_links

    if everybody == bool(address):
        raise click.UsageError("Give either ADDRESS, or --all.")
    count = revoke_links(source.administrator(), address or None)
    click.echo(f"People whose links were ended: {count}.")


@users.command("list")
@with_settings
def list_choices(source: ConfigSource) -> None:
    """List the people who have changed their filtering or stopped the digest."""
    from mailguard.services.choices import all_preferences

    if not (preferences := all_preferences(source.administrator())):
        click.echo("Nobody has changed anything.", err=True)
    for person, own in sorted(preferences.items()):
        click.echo(
            f"{readable(person)}  filtering: {own.filtering}  digest: {'yes' if own.wants_digest else 'no'}"
        )


@users.command("set")
@click.argument("address", callback=mail_address)
@click.option(
    "--filtering", type=click.Choice(get_args(Filtering)), help="How strictly their mail is filtered."
)
@click.option("--digest/--no-digest", "wants_digest", default=None, help="Whether they get the digest.")
@with_settings
def set_choices(
    source: ConfigSource, address: str, filtering: Filtering | None, wants_digest: bool | None
) -> None:
    """Choose for a person what they could choose on their page."""
    from mailguard.services.choices import choose

    if filtering is None and wants_digest is None:
        raise click.UsageError("Give --filtering, --digest or --no-digest.")
    choose(actor := source.administrator(), address, filtering, wants_digest)
    click.echo(f"Saved for {readable(actor.config.people.person(address))}.")
