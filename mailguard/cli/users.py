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
    """List the people who have chosen their filtering, digest, language or time zone."""
    from mailguard.services.choices import all_preferences

    if not (preferences := all_preferences(source.administrator())):
        click.echo("Nobody has changed anything.", err=True)
    for person, own in sorted(preferences.items()):
        choices = {
            "filtering": own.filtering,
            "digest": "yes" if own.wants_digest else "no",
            "language": own.language,
            "time zone": own.time_zone,
        }
        click.echo(
            readable(person) + "".join(f"  {name}: {value}" for name, value in choices.items() if value)
        )


@users.command("set")
@click.argument("address", callback=mail_address)
@click.option(
    "--filtering", type=click.Choice(get_args(Filtering)), help="How strictly their mail is filtered."
)
@click.option("--digest/--no-digest", "wants_digest", default=None, help="Whether they get the digest.")
@click.option(
    "--language", metavar="CODE", help="Such as de. '' leaves it to their browser and the settings."
)
@click.option("--time-zone", metavar="ZONE", help="Such as Europe/Berlin. '' leaves it to the settings.")
@with_settings
def set_choices(
    source: ConfigSource,
    address: str,
    filtering: Filtering | None,
    wants_digest: bool | None,
    language: str | None,
    time_zone: str | None,
) -> None:
    """Choose for a person what they could choose on their page."""
    from mailguard.services.choices import choose

    if (filtering, wants_digest, language, time_zone) == (None, None, None, None):
        raise click.UsageError("Give --filtering, --digest, --no-digest, --language or --time-zone.")
    choose(actor := source.administrator(), address, filtering, wants_digest, language, time_zone)
    click.echo(f"Saved for {readable(actor.config.people.person(address))}.")


@users.command("template")
@click.argument("language")
@with_settings
def print_template(_source: ConfigSource, language: str) -> None:
    """Print all that users read, as a .po file to translate into LANGUAGE, such as sv.

    Save it as LANGUAGE.po in the folder self_service.translations. To reword a shipped language, or
    English (en), fill in only the strings that you want changed.
    """
    from mailguard.languages.extraction import as_po, template

    click.echo(as_po(template(language)), nl=False)
