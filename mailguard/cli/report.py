"""`report`."""

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings


@click.command()
@click.option(
    "--days",
    type=click.IntRange(1, 3650),
    default=7,
    show_default=True,
    metavar="N",
    help="How many days to cover, today included.",
)
@json_option
@with_settings
def report(source: ConfigSource, days: int, as_json: bool) -> None:
    """Show what was filtered, and what needs attention."""
    from mailguard.console.reporting.layout import as_text
    from mailguard.services.report import make_report

    made = make_report(source.administrator(), days)
    if as_json:
        print_json([made])
    else:
        click.echo(as_text(made), nl=False)
