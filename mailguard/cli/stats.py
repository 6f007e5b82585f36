"""`stats`."""

import dataclasses
import json

import click

from mailguard.cli.options import ConfigSource, json_option, with_settings


@click.command()
@json_option
@with_settings
def stats(source: ConfigSource, as_json: bool) -> None:
    """Show what is learned, where it came from, and where it is stored."""
    from mailguard.services.status import summarise

    summary = summarise(source.administrator())
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(summary)))
        return
    click.echo(f"Store     {summary.store}\nSpam      {summary.spam}\nHam       {summary.ham}")
    click.echo(f"Words     {summary.words}")
    for name, lessons in summary.categories.items():
        click.echo(f"Category  {name}: {lessons}")
    if summary.tenants:
        click.echo(f"Tenants   {summary.tenants} with lessons of their own")
    if summary.users:
        click.echo(f"Users     {summary.users} with lessons of their own")
        click.echo(
            f"Agreed    {summary.agreed_spam} of their {summary.users_spam} spam and {summary.agreed_ham} of "
            f"their {summary.users_ham} ham reached the site"
            if summary.agreement
            else "Agreed    none, as store.agreement is off"
        )
    if summary.stale:
        click.echo(
            f"Stale     {summary.stale} from an older version. They count; teaching them again refreshes them"
        )
    if summary.origins:
        click.echo(f"\n{'Spam':>7} {'Ham':>7}  For    How       From")
    for origin in summary.origins:
        how = "presumed" if origin.presumed else "judged"
        click.echo(f"{origin.spam:7} {origin.ham:7}  {origin.whose:6} {how:9} {origin.description}")
    if summary.untrained:
        click.echo(f"\n{summary.untrained}")
    for step in summary.next_steps:
        click.echo(f"- {step}")
