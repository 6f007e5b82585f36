"""`check`."""

import sys
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import PATH
from mailguard.cli.common.scoring import envelope_options, json_line, judge_paths, network_option
from mailguard.cli.options import (
    ConfigSource,
    json_option,
    scorer_option,
    tenant_option,
    user_option,
    with_settings,
)
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.core.verdict import Decision


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@user_option
@tenant_option
@network_option
@envelope_options
@json_option
@scorer_option
@with_settings
def check(
    source: ConfigSource,
    paths: tuple[str, ...],
    user: str,
    tenant: str,
    network: bool,
    client: str,
    helo: str,
    sender: str | None,
    as_json: bool,
) -> None:
    """Score mail, and print a line for each message.

    A PATH is a message file, an mbox (also compressed), a Maildir, a folder of message files, or - for
    standard input. The exit status is 0 whatever the verdicts.
    """
    describe = json_line if as_json else _text_line
    # Buffered even where Python is told not to, as a write for each line is a good part of the cost.
    with open(
        sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
    ) as output:
        for name, result in judge_paths(source.load(), paths, user, network, client, helo, sender, tenant):
            output.write(describe(name, result.overall))


def _text_line(name: str, decision: "Decision") -> str:
    category = f"  ({decision.category})" if decision.category else ""
    return f"{decision.verdict:9} {decision.score:.4f}  {printable(name)}{category}\n"
