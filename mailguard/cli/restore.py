"""`restore`."""

from pathlib import Path

import click

from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--replace", is_flag=True, help="Discard the lessons that the store now has.")
@with_settings
def restore(source: ConfigSource, file: Path, replace: bool) -> None:
    """Check a backup, and bring back all that it holds. Mail keeps flowing."""
    from mailguard.cli.backup import restoring
    from mailguard.services.audit import record
    from mailguard.store.store import store_location

    actor = source.administrator()
    contents = restoring.restore(config := actor.config, file, replace)
    record(actor, "restore", lessons=contents.lessons, held=contents.held)
    click.echo(f"Restored {contents.lessons} lessons to {store_location(config)}.")
    click.echo(f"Added missing history entries ({contents.entries}) and held messages ({contents.held}).")
    if contents.held:
        click.echo("This host has no record that those were released. If one was, it is now held again.")
    click.echo("If you erased a person or a tenant after the backup was made, erase them again.")
