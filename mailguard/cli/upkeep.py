"""`backup`, `restore`, `export` and `import`, and the `store` commands."""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from mailguard.cli.learning import report_store
from mailguard.cli.mailboxes import refuse_to_overwrite_data
from mailguard.cli.options import ConfigSource, with_settings

FILE = click.Path(path_type=Path)
replace_option = click.option("--replace", is_flag=True, help="Discard the lessons that the store now has.")


@click.command()
@click.argument("file", type=FILE)
@with_settings
def backup(source: ConfigSource, file: Path) -> None:
    """Write a consistent, checked copy of the store. Mail keeps flowing."""
    from mailguard.training.backup import back_up

    refuse_to_overwrite_data(file)
    click.echo(f"Wrote and checked {back_up(source.load(), file)} lessons in {file}.")


@click.command()
@click.argument("file", type=FILE)
@replace_option
@with_settings
def restore(source: ConfigSource, file: Path, replace: bool) -> None:
    """Check a backup, and make it the store. Mail keeps flowing."""
    from mailguard.store.store import store_location
    from mailguard.training import backup as backups

    config = source.load()
    click.echo(f"Restored {backups.restore(config, file, replace)} lessons to {store_location(config)}.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True), default="-")
@with_settings
def export(source: ConfigSource, file: Path) -> None:
    """Write all lessons as JSON Lines, to FILE or standard output."""
    from contextlib import nullcontext

    from mailguard.plumbing.statedir import replace_durably
    from mailguard.store.store import open_store
    from mailguard.training import transfer

    to_stdout = str(file) in ("-", "/dev/stdout")
    if not to_stdout:
        if file.exists() and not file.is_file():
            raise click.UsageError(f"{file}: expected the name of a file to write")
        refuse_to_overwrite_data(file)
    with open_store(source.load()) as store:
        with nullcontext(sys.stdout.buffer) if to_stdout else replace_durably(file) as output:
            lessons = transfer.export(store, output)
        click.echo(f"Exported {lessons} lessons from {store.location}.", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@with_settings
def import_(source: ConfigSource, file: BinaryIO) -> None:
    """Add the lessons of an export. Those that the store has already stay as they are."""
    from mailguard.training.trainer import open_trainer
    from mailguard.training.transfer import import_lessons

    with open_trainer(source.load()) as trainer:
        added, known = import_lessons(trainer, file, file.name)
        click.echo(f"Imported {added} lessons, already knew {known}.")
        report_store(trainer)


@click.group()
def store() -> None:
    """Work on the store as a whole."""


@store.command()
@with_settings
def verify(source: ConfigSource) -> None:
    """Check that the store is undamaged, and that its counts are the sum of its lessons."""
    from mailguard.store.store import open_store
    from mailguard.training import backup as backups

    with open_store(source.load()) as opened:
        click.echo(f"{opened.location}: the counts equal its {backups.verify(opened)} lessons.")


@store.command()
@click.option(
    "--to", type=click.Choice(["postgresql", "sqlite"]), required=True, help="The side that is written."
)
@click.option("--replace", is_flag=True, help="Discard the lessons and history that it now has.")
@with_settings
def copy(source: ConfigSource, to: str, replace: bool) -> None:
    """Copy lessons and history between the state directory and store.url, and verify the copy."""
    from mailguard.admin.store_copy import copy_site

    copied = copy_site(source.load(), to == "postgresql", replace)
    click.echo(
        f"Copied and verified {copied.lessons} lessons and {copied.entries} history entries "
        f"from {copied.source} to {copied.target}."
    )
    if to == "sqlite":
        click.echo("To use the copy, take store.url out of the config file and reload the daemon.")
