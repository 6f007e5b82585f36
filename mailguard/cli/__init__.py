"""The `mailguard` command.

Each command is a module named for it, which imports the heavy parts of the package inside its
functions, so that `--help` and completion stay quick.
"""

import atexit
import gc
import importlib
import io
import keyword
import os
import sys

import click

from mailguard import __version__
from mailguard.errors import MailguardError

COMMANDS = (
    "adopt",
    "backup",
    "check",
    "config",
    "console",
    "demo",
    "doctor",
    "evaluate",
    "explain",
    "export",
    "filter",
    "forget",
    "history",
    "import",
    "quarantine",
    "restore",
    "retrain",
    "rules",
    "serve",
    "setup",
    "stats",
    "store",
    "tokens",
    "train",
    "units",
    "verify",
    "words",
)


class _LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            if "filter" not in args:
                raise
            # Mail servers bounce a message on any other status.
            error.show()
            ctx.exit(os.EX_TEMPFAIL)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name}{'_' * keyword.iskeyword(cmd_name)}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mailguard")
def cli() -> None:
    """A mail filter that learns. Try `mailguard demo`."""


def main() -> None:
    # NumPy's linear algebra is unused, and starting its threads costs time and memory on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Mail makes many objects and almost no cycles, so the collector's default pace only costs time.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
    # Mail has every script in it, and not every terminal does.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="mailguard")
    except MailguardError as error:
        sys.exit(f"mailguard: {error}")
    except OSError as error:
        sys.exit(
            f"mailguard: {error.filename}: {error.strerror}" if error.filename else f"mailguard: {error}"
        )
