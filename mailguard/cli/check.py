"""`check`."""

import sys
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import PATH
from mailguard.cli.common.scoring import assess, client_option, json_line
from mailguard.cli.options import ConfigSource, json_option, scorer_option, user_option, with_settings
from mailguard.plumbing.safetext import printable

if TYPE_CHECKING:
    from mailguard.verdict import Judgement


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@user_option
@client_option
@json_option
@scorer_option
@with_settings
def check(source: ConfigSource, paths: tuple[str, ...], user: str, client: str, as_json: bool) -> None:
    """Score mail, and print a line for each message.

    A PATH is a message file, an mbox (also compressed), a Maildir, a folder of message files, or - for
    standard input. The exit status is 0 whatever the verdicts.
    """
    describe = json_line if as_json else _text_line
    # Buffered even where Python is told not to, as a write for each line is a good part of the cost.
    with open(
        sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
    ) as output:
        for name, assessment in assess(source.load(), paths, user, client):
            output.write(describe(name, assessment.overall))


def _text_line(name: str, judgement: "Judgement") -> str:
    category = f"  ({judgement.category})" if judgement.category else ""
    return f"{judgement.verdict:9} {judgement.score:.4f}  {printable(name)}{category}\n"
