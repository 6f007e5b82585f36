"""`export`."""

import sys
from pathlib import Path

import click

from mailguard.cli.common.mailboxes import refuse_to_overwrite_data
from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True), default="-")
@with_settings
def export(source: ConfigSource, file: Path) -> None:
    """Write all lessons as JSON Lines, to FILE or standard output."""
    from contextlib import nullcontext

    from mailguard.core.statedir import replace_durably
    from mailguard.learning.training import transfer
    from mailguard.services.audit import record
    from mailguard.store.store import open_store

    to_stdout = str(file) in ("-", "/dev/stdout")
    if not to_stdout:
        if file.exists() and not file.is_file():
            raise click.UsageError(f"{file}: expected the name of a file to write")
        refuse_to_overwrite_data(file)
    actor = source.administrator()
    with open_store(actor.config) as store:
        with nullcontext(sys.stdout.buffer) if to_stdout else replace_durably(file) as output:
            lessons = transfer.export(store, output)
        record(actor, "export", lessons=lessons)
        click.echo(f"Exported {lessons} lessons from {store.location}.", err=True)
