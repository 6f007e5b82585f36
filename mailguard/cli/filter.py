"""`filter`. Its exit status is guarded in `__main__`."""

import atexit
import contextlib
import os

import click

from mailguard.cli.options import ConfigSource, with_settings
from mailguard.core.addresses import parse_user


@click.command("filter")
@click.option("--user", default="", metavar="ADDRESS", help="Whom the message is for.")
@with_settings
def filter_command(settings: ConfigSource, user: str) -> None:
    """Add the verdict headers to one message, from standard input to standard output.

    The exit status is 0 if the whole message was written, whatever the verdict, and otherwise 75.
    """
    is_written = False

    # Taking the interpreter down would add a twentieth to the time. The first handler registered runs last.
    @atexit.register
    def end_at_once() -> None:
        if is_written:
            os._exit(0)

    from mailguard.server.frontends.pipe import filter_message

    # An odd name is no reason to hold up mail. It is judged as a recipient's address would be.
    with contextlib.suppress(ValueError):
        user = parse_user(user)
    # A pause in a non-blocking pipe would look like the end of the message.
    for descriptor in (0, 1):
        os.set_blocking(descriptor, True)
    with open(0, "rb", closefd=False) as source, open(1, "wb", closefd=False) as output:
        filter_message(settings.load(), user, source, output)
    is_written = True
