"""`history`, `quarantine` and `console`."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.cli.options import ConfigSource, json_option, overrides_setting, with_settings
from mailguard.errors import MailguardError
from mailguard.plumbing.safetext import printable

if TYPE_CHECKING:
    from mailguard.history.entry import Entry
    from mailguard.history.reasons import Pull
    from mailguard.quarantine.manager import HeldMessage

_ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...")


@click.command()
@click.argument("words", nargs=-1)
@click.option("--id", "mail_id", metavar="ID", help="Show this message in full, with its main clues.")
@click.option("--verdict", type=click.Choice(["ham", "unsure", "spam", "untrained", "none"]))
@click.option("--status", default="", help="Only this fate, such as delivered, rejected or quarantined.")
@click.option("--hours", type=click.FloatRange(0, 1e6), metavar="N", help="Only the last N hours.")
@click.option(
    "--limit", default=50, type=click.IntRange(1, 10**9), metavar="N", help="At most N; 50 by default."
)
@json_option
@with_settings
def history(
    source: ConfigSource,
    words: tuple[str, ...],
    mail_id: str | None,
    verdict: str | None,
    status: str,
    hours: float | None,
    limit: int,
    as_json: bool,
) -> None:
    """Find out what became of a message, and why.

    Lists, newest first, the mail that has all the WORDS in its id, client, addresses, subject or Message-ID.
    `train --id ID --as spam|ham` corrects a verdict.
    """
    import msgspec

    from mailguard.history.database import Query, open_history
    from mailguard.history.reasons import Reasons

    with open_history(source.load()) as records:
        if mail_id is not None:
            entry, clues = records.entry(mail_id), Reasons(*records.text(mail_id)[1:]).clues(15)
            if as_json:
                _print_json([{**msgspec.structs.asdict(entry), "clues": clues}])
            else:
                _print_in_full(entry, clues)
            return
        since = 0 if hours is None else time.time() - hours * 3600
        entries = records.search(Query(" ".join(words), verdict or "", status, since, limit=limit))
    if as_json:
        _print_json(entries)
    elif not entries:
        click.echo("No message matches.", err=True)
    else:
        for entry in entries:
            click.echo(_line(entry, f"{entry.verdict:9} {entry.score:.4f} {entry.status:11}"))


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
        _print_json(messages)
    elif not messages:
        click.echo("Nothing is held.", err=True)
    else:
        for held in messages:
            click.echo(_line(held, f"{held.score:.4f}"))


@quarantine.command()
@click.argument("mail_id", metavar="ID")
@with_settings
def show(source: ConfigSource, mail_id: str) -> None:
    """Print a held message: exactly to a file or pipe, and without control codes to a terminal."""
    from mailguard.quarantine.manager import Quarantine

    held, raw = Quarantine(source.load()).read(mail_id)
    click.echo(_line(held, f"{held.score:.4f}"), err=True)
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
    elif notice := read_run_file(config):
        config = notice.applied_to(config)
        # The service wrote the notice, so it must not be followed with more rights than the service has.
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

    desk = Quarantine(source.load())

    def delete_one(mail_id: str) -> str:
        desk.delete(mail_id)
        return f"Deleted {mail_id}."

    _for_each(ids, delete_one)


@click.command()
@overrides_setting("--http", "server.http", metavar="ADDR", help="Where the console listens.")
@click.option("--secret", "show_secret", is_flag=True, help="Print the secret itself, for the API.")
@click.option("--renew", is_flag=True, help="Replace the secret first, which ends every session and link.")
@with_settings
def console(source: ConfigSource, show_secret: bool, renew: bool) -> None:
    """Print a link that signs you in to the web console. It works for an hour."""
    from mailguard.admin.setup.recipe import from_this_host
    from mailguard.config.endpoint import Endpoint
    from mailguard.daemon.runfile import read_run_file
    from mailguard.web.secret import FILE_NAME, link_token, read_secret

    config = source.load()
    if not os.path.exists(config.state_dir / FILE_NAME):
        # Only the daemon makes the first secret. One made here, in the wrong folder, would open nothing.
        raise _no_console(config.state_dir)
    if show_secret:
        click.echo(read_secret(config.state_dir, renew))
        return
    listener, notice = config.server.http, read_run_file(config)
    if notice and notice.http and "server.http" not in source.overrides:
        listener = Endpoint(notice.http)
    if not listener and not config.console.url:
        raise _no_console(config.state_dir)
    if not (url := config.console.url.rstrip("/")):
        assert listener
        if listener.path:
            raise MailguardError(
                f"a browser cannot reach {listener}: set console.url to your proxy's address"
            )
        url = f"http://{from_this_host(listener)}"
    click.echo(f"{url}/sign-in?token={link_token(read_secret(config.state_dir, renew))}")


def _no_console(state_dir: Path) -> MailguardError:
    return MailguardError(
        f"no console is known for {state_dir}: start one with `mailguard serve --http ADDR`, "
        "and run this as root or as the daemon's user"
    )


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


def _line(mail: "Entry | HeldMessage", fate: str) -> str:
    recipients = ",".join(mail.recipients[:3]) + (",..." if len(mail.recipients) > 3 else "")
    when = f"{mail.time.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"{mail.id}  {when}  {fate}  <{mail.sender}> to {recipients or '?'}  {mail.subject}"


def _print_in_full(entry: "Entry", clues: "list[Pull]") -> None:
    import msgspec

    shown = {
        "time": f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}",
        "recipients": ", ".join(entry.recipients),
    }
    for name, value in (msgspec.structs.asdict(entry) | shown).items():
        if value != "":
            click.echo(f"{name:11} {value}")
    for clue in clues:
        click.echo(f"{clue.weight:+11.3f} {printable(clue.word)}")


def _print_json(things: Iterable[object]) -> None:
    import json

    import msgspec

    for thing in things:
        click.echo(json.dumps(msgspec.to_builtins(thing)))
