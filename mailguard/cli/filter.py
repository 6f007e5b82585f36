"""`filter`, which must never let a caller take a damaged message for a whole one."""

import contextlib
import os
import signal
from typing import Any, NoReturn

import click

from mailguard.addresses import parse_user
from mailguard.cli.options import ConfigSource, with_settings


class _DefersOnFailure(click.Command):
    """Mail servers bounce a message on most exit statuses, that of a usage error among them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.ClickException as error:
            _defer(error.format_message())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.default_int_handler)
            return super().invoke(ctx)
        except BaseException as error:
            _defer(str(error) or type(error).__name__, at_once=isinstance(error, KeyboardInterrupt))


def _defer(cause: str, at_once: bool = False) -> NoReturn:
    # Unbuffered, since a failure to flush at exit would change the status.
    with contextlib.suppress(OSError):
        os.write(2, f"mailguard: {cause}\n".encode(errors="replace"))
    # Dovecot's delivery process crashes if a filter leaves some of the message unread.
    with contextlib.suppress(OSError, KeyboardInterrupt):
        os.set_blocking(0, True)
        while not (at_once or os.isatty(0)) and os.read(0, 65536):
            pass
    raise SystemExit(os.EX_TEMPFAIL)


@click.command("filter", cls=_DefersOnFailure)
@click.option("--user", default="", metavar="ADDRESS", help="Whom the message is for.")
@with_settings
def filter_command(settings: ConfigSource, user: str) -> None:
    """Add the verdict headers to one message, from standard input to standard output.

    The exit status is 0 if the whole message was written, whatever the verdict, and otherwise 75.
    """
    from mailguard.frontends.pipe import filter_message

    # An odd name is no reason to hold up mail. It is judged as a recipient's address would be.
    with contextlib.suppress(ValueError):
        user = parse_user(user)
    # A pause in a non-blocking pipe would look like the end of the message.
    for descriptor in (0, 1):
        os.set_blocking(descriptor, True)
    with open(0, "rb", closefd=False) as source, open(1, "wb", closefd=False) as output:
        filter_message(settings.load(), user, source, output)
