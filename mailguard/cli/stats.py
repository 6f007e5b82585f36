"""`stats`."""

import json

import click

from mailguard.cli.options import ConfigSource, json_option, with_settings


@click.command()
@json_option
@with_settings
def stats(source: ConfigSource, as_json: bool) -> None:
    """Show what is learned, and where it is stored."""
    from mailguard.store.inspection import summarise

    summary = summarise(source.load())
    if as_json:
        click.echo(json.dumps(vars(summary)))
        return
    click.echo(f"Store     {summary.store}\nSpam      {summary.spam}\nHam       {summary.ham}")
    click.echo(f"Words     {summary.words}")
    for name, lessons in summary.categories.items():
        click.echo(f"Category  {name}: {lessons}")
    if summary.users:
        click.echo(f"Users     {summary.users} with lessons of their own")
    if summary.stale:
        click.echo(
            f"Stale     {summary.stale} from an older version. They count; teaching them again refreshes them"
        )
    if summary.spam_needed or summary.ham_needed:
        click.echo(f"Untrained until {summary.spam_needed} more spam and {summary.ham_needed} more ham.")
