"""`import`."""

from typing import BinaryIO

import click

from mailguard.cli.common.learning import report_store
from mailguard.cli.options import ConfigSource, with_settings


@click.command("import")
@click.argument("file", type=click.File("rb"))
@with_settings
def import_(source: ConfigSource, file: BinaryIO) -> None:
    """Add the lessons of an export. Those that the store has already stay as they are."""
    from mailguard.learning.training.trainer import open_trainer
    from mailguard.learning.training.transfer import import_lessons
    from mailguard.services.audit import record

    actor = source.administrator()
    with open_trainer(actor.config) as trainer:
        added, known = import_lessons(trainer, file, file.name)
        record(actor, "import", lessons=added)
        click.echo(f"Imported {added} lessons, already knew {known}.")
        report_store(trainer.config)
