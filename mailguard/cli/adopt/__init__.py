"""`adopt`."""

import os
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from mailguard.cli.common.learning import give_way_to_mail, report_outcome, report_store
from mailguard.cli.common.mailboxes import Mailboxes
from mailguard.cli.options import ConfigSource, with_settings
from mailguard.core.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.cli.adopt.sample import Sample
    from mailguard.config import Config
    from mailguard.config.sources import Source

T = TypeVar("T")
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("maildirs", nargs=-1, metavar="[MAILDIR]...")
@click.option("--imap", metavar="ADDR", help="An IMAP server, such as imap.example.org:993.")
@click.option("--login", "logins", multiple=True, metavar="NAME", help="An account there. Can be repeated.")
@click.option("--password-file", type=_FILE, help="Holds the password of each --login.")
@click.option("--tls", type=click.Choice(["implicit", "starttls", "none"]), help="Unset, by the port.")
@click.option("--tls-ca", type=_FILE, help="The authorities that vouch for the server.")
@click.option(
    "--messages", default=4000, type=click.IntRange(2), metavar="N", help="At most N; 4000 by default."
)
@click.option(
    "--days", default=365, type=click.IntRange(1, 10**5), metavar="N", help="The last N; 365 by default."
)
@click.option("--dry-run", is_flag=True, help="Only show what would be learned.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. Nothing is asked without a terminal.")
@with_settings
def adopt(
    source: ConfigSource,
    maildirs: tuple[str, ...],
    logins: tuple[str, ...],
    messages: int,
    days: int,
    dry_run: bool,
    yes: bool,
    **server: Any,
) -> None:
    """Learn from the mail that the site already has, and measure the error rates.

    A MAILDIR is one account, a directory with many below it, or a pattern such as '/home/*/Maildir'. With
    none, and no --imap, the accounts are those of the configured sources. No mailbox is changed.
    """
    from mailguard.cli.adopt.accounts import find_accounts
    from mailguard.cli.adopt.plan import make_plan
    from mailguard.cli.adopt.wording import plan_lines
    from mailguard.learning.following.poll import PollResult

    config, report = source.load(), PollResult()
    sources = _named_sources(maildirs, logins, server) or [
        source for source in config.sources if not source.path
    ]
    if not sources:
        raise click.UsageError("Name a MAILDIR, or --imap and --login, or list accounts under `sources`.")
    give_way_to_mail()
    with Mailboxes(config, [], "", bar=False) as mailboxes:
        accounts = find_accounts(config, sources, mailboxes.skipped, report.fail)
        plan = make_plan(config, accounts, messages, days, _progress, report.fail) if accounts else None
    for failure in report.failures:
        click.echo(f"mailguard: {failure}", err=True)
    if not plan or not plan.surveys:
        raise MailguardError("no account could be read")
    _print(plan_lines(plan))
    if dry_run:
        click.echo("Nothing was learned. Run it again without --dry-run to learn this.")
    elif not plan.sample.to_learn:
        raise MailguardError("these accounts hold nothing to learn from")
    elif yes or not all(map(os.isatty, (0, 1, 2))) or click.confirm("Learn this?", default=True):
        _learn_and_measure(config, plan.sample)
    if report.failures:
        raise MailguardError(f"{len(report.failures)} of the accounts could not be read; the rest were")


def _named_sources(maildirs: Sequence[str], logins: Sequence[str], server: dict[str, Any]) -> "list[Source]":
    from mailguard.config.endpoint import Endpoint
    from mailguard.config.sources import Source

    if (logins or any(server.values())) and not (logins and server["imap"] and server["password_file"]):
        raise click.UsageError("IMAP needs all of --imap, --login and --password-file.")
    if "" in maildirs:
        raise click.UsageError("A MAILDIR is empty.")
    try:
        paths = [Path(os.path.abspath(os.path.expanduser(path))) for path in maildirs]
        server = {**server, "imap": server["imap"] and Endpoint(server["imap"])}
        on_disk = [Source(maildir=path, teaches="site") for path in paths]
        return on_disk + [Source(login=login, **server) for login in logins]
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _learn_and_measure(config: "Config", sample: "Sample") -> None:
    from mailguard.cli.adopt.learning import learn, never_learned, try_on, try_on_everyday_mail
    from mailguard.cli.adopt.wording import next_steps, trial_lines
    from mailguard.filter.engine import Engine
    from mailguard.learning.training.trainer import open_trainer

    with open_trainer(config) as trainer:
        outcome = learn(trainer, _progress(sample.to_learn, "Learning"))
        click.echo()
        report_outcome(outcome)
        report_store(trainer.config)
        tried = never_learned(trainer, sample.held_back)
        is_trained = not any(Engine(config).lessons_needed())
        trial = trial_lines(try_on(trainer, tried if is_trained else []), tried)
        _print(["", *trial, ""])
        if is_trained:
            _print([textwrap.fill(try_on_everyday_mail(trainer).sentence, 100), ""])
        _print(next_steps(config, is_trained))


def _progress(items: Sequence[T], doing: str) -> Iterator[T]:
    """A bar on a terminal, and elsewhere a line."""
    with click.progressbar(items, label=doing, file=sys.stderr, show_pos=True) as bar:
        yield from bar


def _print(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))
