"""`users` and its subcommands."""

import time
from typing import TYPE_CHECKING, get_args

import click

from mailguard.cli.options import ConfigSource, with_settings
from mailguard.config.cutoffs import Filtering
from mailguard.core.addresses import parse_user, readable
from mailguard.core.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.config import Config


@click.group()
def users() -> None:
    """Digests of held mail, links to users' own pages, and what users chose there."""


@users.command()
@with_settings
def digest(source: ConfigSource) -> None:
    """Send digests now, to those who have had none since the last were due."""
    from mailguard.console.selfservice.digest import latest_round, send_round

    config = source.load()
    click.echo(f"Digests sent: {send_round(config, latest_round(config), time.time())}.")


@users.command()
@click.argument("address")
@with_settings
def link(source: ConfigSource, address: str) -> None:
    """Print a link to one person's page, to give to them alone."""
    from mailguard.console.selfservice.audience import is_plain
    from mailguard.console.selfservice.links import make_link, public_url
    from mailguard.delivery.mailings import open_mailings

    if not public_url(config := source.load()):
        raise MailguardError("set self_service.url to where users' browsers reach server.http")
    if not is_plain(address := _parsed(address)):
        raise click.BadParameter(
            "expected a plain mail address, such as ann@example.org", param_hint="ADDRESS"
        )
    with open_mailings(config) as mailings:
        click.echo(make_link(config, mailings, address))


@users.command()
@click.argument("address", required=False)
@click.option("--all", "everybody", is_flag=True, help="Everybody's links.")
@with_settings
def revoke(source: ConfigSource, address: str | None, everybody: bool) -> None:
    """End every link that a person has been given. Their next digest has a new one."""
    from mailguard.console.selfservice.links import revoke_links

    if everybody == (address is not None):
        raise click.UsageError("Give either ADDRESS, or --all.")
    config = source.load()
    count = revoke_links(config, None if address is None else _person(config, address))
    click.echo(f"People whose links were ended: {count}.")


@users.command("list")
@with_settings
def list_choices(source: ConfigSource) -> None:
    """List the people who have changed their filtering or stopped the digest."""
    from mailguard.console.selfservice.choices import all_preferences

    if not (preferences := all_preferences(source.load())):
        click.echo("Nobody has changed anything.", err=True)
    for person, own in sorted(preferences.items()):
        click.echo(
            f"{readable(person)}  filtering: {own.filtering}  digest: {'yes' if own.wants_digest else 'no'}"
        )


@users.command("set")
@click.argument("address")
@click.option(
    "--filtering", type=click.Choice(get_args(Filtering)), help="How strictly their mail is filtered."
)
@click.option("--digest/--no-digest", "wants_digest", default=None, help="Whether they get the digest.")
@with_settings
def set_choices(
    source: ConfigSource, address: str, filtering: Filtering | None, wants_digest: bool | None
) -> None:
    """Choose for a person what they could choose on their page."""
    from mailguard.console.selfservice.choices import choose, preference_of
    from mailguard.store.preferences import Preference

    if filtering is None and wants_digest is None:
        raise click.UsageError("Give --filtering, --digest or --no-digest.")
    config = source.load()
    old = preference_of(config, person := _person(config, address))
    choose(
        config,
        person,
        Preference(filtering or old.filtering, old.wants_digest if wants_digest is None else wants_digest),
    )
    click.echo(f"Saved for {readable(person)}.")


def _person(config: "Config", address: str) -> str:
    return config.people.person(_parsed(address))


def _parsed(address: str) -> str:
    try:
        return parse_user(address)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="ADDRESS") from None
