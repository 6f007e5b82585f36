"""How the history and the quarantine list a message."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mailguard.records.history.entry import CheckSummary, Entry
    from mailguard.records.quarantine.catalogue import HeldMessage


def line_for(mail: "Entry | HeldMessage", fate: str) -> str:
    recipients = ",".join(mail.recipients)
    when = f"{mail.time.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"{mail.id}  {when}  {fate}  <{mail.sender}> to {recipients or '?'}  {mail.subject}"


def print_json(things: Iterable[object]) -> None:
    import json

    import msgspec

    for thing in things:
        click.echo(json.dumps(msgspec.to_builtins(thing)))


def check_line(summary: "CheckSummary") -> str:
    return f"{summary.check:11} {summary.outcome}: {summary.sentence}"
