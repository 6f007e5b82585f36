"""`backup`."""

from pathlib import Path

import click

from mailguard.cli.common.mailboxes import refuse_to_overwrite_data
from mailguard.cli.options import ConfigSource, with_settings
from mailguard.core.errors import MailguardError


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@with_settings
def backup(source: ConfigSource, file: Path) -> None:
    """Write all that the site would miss to one checked file. Mail keeps flowing."""
    from mailguard.cli.backup.writing import back_up
    from mailguard.services.audit import record

    refuse_to_overwrite_data(file)
    actor = source.administrator()
    contents = back_up(actor.config, file)
    record(actor, "backup", lessons=contents.lessons, held=contents.held)
    click.echo(f"Wrote and checked {contents.lessons} lessons in {file}.")
    click.echo(f"It also has history entries ({contents.entries}) and held messages ({contents.held}).")
    if contents.left_out:
        raise MailguardError(
            f"the backup is written, but lacks what is damaged: {'; '.join(contents.left_out)}"
        )
