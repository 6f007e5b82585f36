"""`quarantine` and its subcommands."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import line_for, print_json
from mailguard.cli.options import ConfigSource, json_option, overrides_setting, with_settings
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.config import Config


_ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...")


def _not_blank(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    """A script's unset variable must not come to mean everybody."""
    if text is not None and not text.strip():
        raise click.BadParameter("expected a mail address, or @domain")
    return text or ""


_recipient_option = click.option(
    "--recipient",
    metavar="ADDRESS",
    callback=_not_blank,
    help="Only for this person, by any of their addresses, or for this @domain.",
)


@click.group()
def quarantine() -> None:
    """List, show, release or delete held mail."""


@quarantine.command("list")
@click.argument("words", nargs=-1, metavar="[WORD]...")
@_recipient_option
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@click.option("--count", "only_count", is_flag=True, help="Print only how many there are.")
@click.option("--ids", "only_ids", is_flag=True, help="Print only their ids, for release or delete.")
@json_option
@with_settings
def list_held(
    source: ConfigSource,
    words: tuple[str, ...],
    recipient: str,
    limit: int | None,
    only_count: bool,
    only_ids: bool,
    as_json: bool,
) -> None:
    """List held mail, newest first. Each WORD must be in its id, client, addresses or subject."""
    from mailguard.records.quarantine.catalogue import HeldQuery
    from mailguard.services.held_mail import search

    query = HeldQuery(" ".join(words), recipient)
    messages, total, warning = search(source.administrator(), query, limit=0 if only_count else limit)
    if warning:
        click.echo(warning, err=True)
    if only_count:
        click.echo(total)
    elif as_json:
        print_json(messages)
    elif not messages:
        click.echo("No held message matches." if words or recipient else "Nothing is held.", err=True)
    else:
        click.echo(
            "\n".join(held.id if only_ids else line_for(held, f"{held.score:.4f}") for held in messages)
        )


@quarantine.command()
@click.argument("mail_id", metavar="ID")
@with_settings
def show(source: ConfigSource, mail_id: str) -> None:
    """Print a held message: exactly to a file or pipe, and without control codes to a terminal."""
    from mailguard.services import held_mail

    held, raw = held_mail.read(source.administrator(), mail_id)
    click.echo(line_for(held, f"{held.score:.4f}"), err=True)
    if sys.stdout.isatty():
        for line in raw.decode(errors="replace").expandtabs().splitlines():
            click.echo(printable(line, len(line)))
    else:
        sys.stdout.buffer.write(raw)


@quarantine.command("release")
@_ids_argument
@_recipient_option
@click.option(
    "--allow", is_flag=True, help="Also allow its sender from now on: for the site, or for --recipient."
)
@overrides_setting("--relay", "server.relay", metavar="ADDR", help="Deliver to this next hop.")
@overrides_setting("--maildir", "server.maildir", metavar="DIR", help="Deliver to this Maildir.")
@with_settings
def release_held(source: ConfigSource, ids: tuple[str, ...], recipient: str, allow: bool) -> None:
    """Deliver held mail to its recipients, and learn it as ham.

    It goes where the daemon delivers. It stays held for any recipient that it does not reach.
    """
    from mailguard.services.actor import at_the_shell
    from mailguard.services.release import release
    from mailguard.services.senders import add_author

    actor, failed = at_the_shell(as_the_daemon_delivers(source)), False
    for mail_id in ids:
        try:
            done = release(actor, mail_id, recipient)
            click.echo(
                f"Delivered {mail_id} to {', '.join(done.recipients)}. {done.warning or 'Learned it as ham.'}"
            )
            if allow:
                sender = add_author(actor, "allow", done.authors, recipient).sender
                click.echo(f"Allowed {sender} for {recipient or 'the whole site'}.")
        except (MailguardError, OSError) as error:
            _complain(error)
            failed = True
    sys.exit(int(failed))


@quarantine.command()
@_ids_argument
@_recipient_option
@with_settings
def delete(source: ConfigSource, ids: tuple[str, ...], recipient: str) -> None:
    """Delete held mail for good."""
    from mailguard.services import held_mail

    failed = False
    for mail_id, error in held_mail.delete_all(source.administrator(), list(dict.fromkeys(ids)), recipient):
        if error:
            _complain(error)
            failed = True
        else:
            click.echo(f"Deleted {mail_id}.")
    sys.exit(int(failed))


def _complain(error: Exception) -> None:
    cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
    click.echo(f"mailguard: {cause}", err=True)


def as_the_daemon_delivers(source: ConfigSource) -> "Config":
    import msgspec

    from mailguard.server.daemon.runfile import read_run_file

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
    return config


def _become(user: int, group: int) -> None:
    import pwd

    os.setgroups([])
    with contextlib.suppress(KeyError):
        os.initgroups(pwd.getpwuid(user).pw_name, group)
    os.setgid(group)
    os.setuid(user)
