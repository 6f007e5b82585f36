"""`backup`."""

from pathlib import Path

import click

from mailguard.cli.common.mailboxes import refuse_to_overwrite_data
from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@with_settings
def backup(source: ConfigSource, file: Path) -> None:
    """Write a consistent, checked copy of the store. Mail keeps flowing."""
    from mailguard.training.backup import back_up

    refuse_to_overwrite_data(file)
    click.echo(f"Wrote and checked {back_up(source.load(), file)} lessons in {file}.")
