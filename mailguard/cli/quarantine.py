"""`quarantine` and its subcommands."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import line_for, print_json
from mailguard.cli.options import ConfigSource, json_option, overrides_setting, with_settings
from mailguard.errors import MailguardError
from mailguard.plumbing.safetext import printable

if TYPE_CHECKING:
    pass


_ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...")


@click.group()
def quarantine() -> None:
    """List, show, release or delete the mail held on this host."""


@quarantine.command("list")
@json_option
@with_settings
def list_held(source: ConfigSource, as_json: bool) -> None:
    """List held mail, newest first."""
    from mailguard.quarantine.manager import Quarantine

    messages = Quarantine(source.load()).listing()
    if as_json:
        print_json(messages)
    elif not messages:
        click.echo("Nothing is held.", err=True)
    else:
        for held in messages:
            click.echo(line_for(held, f"{held.score:.4f}"))


@quarantine.command()
@click.argument("mail_id", metavar="ID")
@with_settings
def show(source: ConfigSource, mail_id: str) -> None:
    """Print a held message: exactly to a file or pipe, and without control codes to a terminal."""
    from mailguard.quarantine.manager import Quarantine

    held, raw = Quarantine(source.load()).read(mail_id)
    click.echo(line_for(held, f"{held.score:.4f}"), err=True)
    if sys.stdout.isatty():
        for line in raw.decode(errors="replace").expandtabs().splitlines():
            click.echo(printable(line, len(line)))
    else:
        sys.stdout.buffer.write(raw)


@quarantine.command()
@_ids_argument
@overrides_setting("--relay", "server.relay", metavar="ADDR", help="Deliver to this next hop.")
@overrides_setting("--maildir", "server.maildir", metavar="DIR", help="Deliver to this Maildir.")
@with_settings
def release(source: ConfigSource, ids: tuple[str, ...]) -> None:
    """Deliver held mail to its recipients, and learn it as ham.

    It goes where the daemon delivers. It stays held for any recipient that it does not reach.
    """
    import msgspec

    from mailguard.daemon.runfile import read_run_file
    from mailguard.quarantine.manager import Quarantine

    config = source.load()
    if "server.maildir" in source.overrides:
        pass
    elif "server.relay" in source.overrides:
        config = msgspec.structs.replace(config, server=msgspec.structs.replace(config.server, maildir=None))
    elif run_file := read_run_file(config):
        config = run_file.applied_to(config)
        # The service wrote the run file, so it must not be followed with more rights than the service has.
        if os.geteuid() == 0 and (owner := config.state_dir.stat()).st_uid:
            _become(owner.st_uid, owner.st_gid)

    def release_one(mail_id: str) -> str:
        done = Quarantine(config).release(mail_id)
        return f"Delivered {mail_id} to {', '.join(done.recipients)}. {done.warning or 'Learned it as ham.'}"

    _for_each(ids, release_one)


@quarantine.command()
@_ids_argument
@with_settings
def delete(source: ConfigSource, ids: tuple[str, ...]) -> None:
    """Delete held mail for good."""
    from mailguard.quarantine.manager import Quarantine

    manager = Quarantine(source.load())

    def delete_one(mail_id: str) -> str:
        manager.delete(mail_id)
        return f"Deleted {mail_id}."

    _for_each(ids, delete_one)


def _become(user: int, group: int) -> None:
    import pwd

    os.setgroups([])
    with contextlib.suppress(KeyError):
        os.initgroups(pwd.getpwuid(user).pw_name, group)
    os.setgid(group)
    os.setuid(user)


def _for_each(ids: Iterable[str], deed: Callable[[str], str]) -> None:
    """One failure does not stop the rest."""
    failed = False
    for mail_id in ids:
        try:
            click.echo(deed(mail_id))
        except MailguardError as error:
            click.echo(f"mailguard: {error}", err=True)
            failed = True
    sys.exit(int(failed))
