"""`store` and its subcommands."""

import click

from mailguard.cli.options import ConfigSource, with_settings


@click.group()
def store() -> None:
    """Work on the store as a whole."""


@store.command()
@with_settings
def verify(source: ConfigSource) -> None:
    """Check that the store is undamaged, and that its counts are the sum of its lessons."""
    from mailguard.learning.training import backup as backups
    from mailguard.store.store import open_store

    with open_store(source.load()) as opened:
        click.echo(f"{opened.location}: the counts equal its {backups.verify(opened)} lessons.")


@store.command()
@click.option(
    "--to", type=click.Choice(["postgresql", "sqlite"]), required=True, help="The side that is written."
)
@click.option("--replace", is_flag=True, help="Discard what it now has, except held mail.")
@with_settings
def copy(source: ConfigSource, to: str, replace: bool) -> None:
    """Copy the site between the state directory and store.url, and verify the copy.

    That is the lessons, the history, held mail, the greylist, logins' counts and suspensions,
    the caps on presumed lessons, the DKIM keys, and the record of digests with the keys to users' links.
    """
    from mailguard.cli.common.store_copy import copy_site
    from mailguard.services.audit import record

    actor = source.administrator()
    copied = copy_site(actor.config, to == "postgresql", replace)
    record(actor, "copy-store", to=to, lessons=copied.lessons)
    click.echo(
        f"Copied and verified {copied.lessons} lessons and {copied.entries} history entries "
        f"from {copied.source} to {copied.target}."
    )
    if to == "sqlite":
        click.echo("To use the copy, take store.url out of the config file and reload the daemon.")
