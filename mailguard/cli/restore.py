"""`restore`."""

from pathlib import Path

import click

from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--replace", is_flag=True, help="Discard the lessons that the store now has.")
@with_settings
def restore(source: ConfigSource, file: Path, replace: bool) -> None:
    """Check a backup, and make it the store. Mail keeps flowing."""
    from mailguard.store.store import store_location
    from mailguard.training import backup as backups

    config = source.load()
    click.echo(f"Restored {backups.restore(config, file, replace)} lessons to {store_location(config)}.")
