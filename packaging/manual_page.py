"""Prints mailguard(1), from the help of the installed commands."""

from collections.abc import Iterator

import click

from mailguard import __version__
from mailguard.cli import cli

_OPENING = rf""".TH MAILGUARD 1 "" "mailguard {__version__}"
.SH NAME
mailguard \- a mail filter that learns
.SH SYNOPSIS
.B mailguard
.I COMMAND
.RI [ options ]
.SH DESCRIPTION
mailguard checks who sent each message and scores its words, then marks, holds or rejects spam.
The manual starts at
.IR /usr/share/doc/mailguard/docs/guide/install.md .
.SH FILES
.TP
.I /etc/mailguard/mailguard.yaml
The settings.
.B mailguard config reference
lists them all.
.TP
.I /var/lib/mailguard
What is learned, the history and held mail.
.SH EXIT STATUS
0 on success, whatever the verdict.
.B filter
exits with 75 on any failure, so that a mail server tries again.
.SH COMMANDS"""


def _sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command
        context = click.Context(command, parent, name, terminal_width=72)
        if isinstance(command, click.Group):
            yield from _sections(command, context)
        else:
            text = command.get_help(context).replace("\\", r"\e").replace("-", r"\-")
            lines = [rf"\&{line}" for line in text.splitlines()]
            yield "\n".join([f".SS {context.command_path}", ".nf", *lines, ".fi"])


if __name__ == "__main__":
    print(_OPENING, *_sections(cli, click.Context(cli, info_name="mailguard")), sep="\n")
