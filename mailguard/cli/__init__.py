"""The `mailguard` command.

Each command is a module named for it, which imports the heavy parts of the package inside its
functions, so that `--help` and completion stay quick.
"""

import atexit
import contextlib
import gc
import importlib
import io
import keyword
import os
import sys
from typing import NoReturn

import click

from mailguard import __version__
from mailguard.core.errors import MailguardError

COMMANDS = (
    "adopt",
    "audit",
    "backup",
    "campaigns",
    "check",
    "config",
    "console",
    "demo",
    "dkim",
    "dmarc",
    "doctor",
    "evaluate",
    "explain",
    "export",
    "filter",
    "forget",
    "history",
    "import",
    "migrate",
    "operators",
    "outbound",
    "quarantine",
    "report",
    "restore",
    "retrain",
    "rules",
    "semantic",
    "senders",
    "serve",
    "setup",
    "stats",
    "store",
    "tenants",
    "tokens",
    "train",
    "units",
    "users",
    "verify",
    "words",
)


class _LazyGroup(click.Group):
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
        try:
            cli(prog_name="mailguard")
        finally:
            sys.stdout.flush()
    except MailguardError as error:
        _fail(str(error))
    except MemoryError:
        _fail("out of memory")
    except BrokenPipeError:
        _fail("")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(cause: str) -> NoReturn:
    # Output that could not be written would be tried again at exit, with a traceback.
    with contextlib.suppress(OSError):
        sys.stdout.close()
    sys.exit(f"mailguard: {cause}" if cause else 1)
