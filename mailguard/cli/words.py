"""`words`."""

import json

import click

from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.safetext import printable


@click.command()
@click.argument("text", nargs=-1, metavar="[WORD]...")
@click.option("--top", default=20, type=click.IntRange(1), help="How many to list for each class.")
@json_option
@with_settings
def words(source: ConfigSource, text: tuple[str, ...], top: int, as_json: bool) -> None:
    """List the most telling words of each class, or look up each WORD.

    A WORD is written as `tokens` prints it: free, FREE, "free money" or subject:free.
    """
    from mailguard.services.status import look_up, most_telling

    actor = source.administrator()
    groups = {"words": look_up(actor, text)} if text else most_telling(actor, top)
    if as_json:
        click.echo(json.dumps({title: [word._asdict() for word in found] for title, found in groups.items()}))
        return
    for title, found in groups.items():
        click.echo(f"{'p(spam)':>8} {'spam':>7} {'ham':>7}  {'word' if text else f'most telling of {title}'}")
        for word in found:
            click.echo(f"{word.probability:8.4f} {word.spam:7} {word.ham:7}  {printable(word.word)}")
        if not found:
            click.echo("None yet: a word is listed once it is in three lessons.")
