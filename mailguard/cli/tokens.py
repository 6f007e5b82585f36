"""`tokens`."""

import click

from mailguard.cli.common.mailboxes import PATH, Mailboxes
from mailguard.cli.options import ConfigSource, with_settings
from mailguard.core.safetext import printable


@click.command()
@click.argument("path", type=PATH)
@with_settings
def tokens(source: ConfigSource, path: str) -> None:
    """Print a message's tokens, one a line."""
    from mailguard.core.faults import skipping_on_fault
    from mailguard.learning.training.intake import Material
    from mailguard.message.features.tokens import Scan

    config = source.load()
    with Mailboxes(config, [path], "Reading", bar=False) as mailboxes:
        for message in mailboxes.read_all():
            words = []
            with skipping_on_fault(message.source):
                words = list(Scan([Material.of(message.raw, config).passages]).spellings().values())
            click.echo("\n".join(map(printable, words)))
