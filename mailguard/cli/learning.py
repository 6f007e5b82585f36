"""`train` and `forget`."""

import re
from typing import TYPE_CHECKING

import click

from mailguard.cli.mailboxes import PATH, Mailboxes
from mailguard.cli.options import ConfigSource, with_settings

if TYPE_CHECKING:
    from mailguard.mail import Label
    from mailguard.training.trainer import Outcome, Trainer

_CATEGORY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}")


@click.command()
@click.option("--spam", multiple=True, type=PATH, metavar="PATH", help="Mail to learn as spam.")
@click.option("--ham", multiple=True, type=PATH, metavar="PATH", help="Mail to learn as good.")
@click.option(
    "--category",
    "categories",
    multiple=True,
    type=(str, PATH),
    metavar="NAME PATH",
    help="Good mail of a kind, to be named in X-Mailguard-Category.",
)
@with_settings
def train(
    source: ConfigSource, spam: tuple[str, ...], ham: tuple[str, ...], categories: tuple[tuple[str, str], ...]
) -> None:
    """Learn from mail.

    A PATH is a message file, an mbox (also compressed), a Maildir, a folder of message files, or - for
    standard input. Each option can be repeated. Teaching a message again changes nothing, and teaching it
    with the other label corrects it.
    """
    from mailguard.training.trainer import Teaching, open_trainer

    for name, _ in categories:
        if not _CATEGORY_NAME.fullmatch(name):
            raise click.UsageError(
                f"--category {name!r}: expected up to 40 of A-Z, a-z, 0-9, '.', '_' and '-'"
            )
    wanted: list[tuple[str, Label, str]] = [(path, "spam", "") for path in spam]
    wanted += [(path, "ham", name) for name, path in (*(("", path) for path in ham), *categories)]
    if not wanted:
        raise click.UsageError("Name some mail to learn from, with --spam PATH or --ham PATH.")
    config = source.load()
    with open_trainer(config) as trainer:
        with Mailboxes(config, [path for path, _, _ in wanted], "Learning") as mailboxes:
            outcome = trainer.learn(
                Teaching(trainer.material(message.raw), label, category)
                for path, label, category in wanted
                for message in mailboxes.read(path)
            )
        report_outcome(outcome)
        report_store(trainer)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@with_settings
def forget(source: ConfigSource, paths: tuple[str, ...]) -> None:
    """Unlearn messages, as if they had never been taught."""
    from mailguard.training.trainer import open_trainer

    config = source.load()
    with open_trainer(config, create=False) as trainer:
        with Mailboxes(config, paths, "Reading") as mailboxes:
            digests = list({trainer.material(message.raw).digest for message in mailboxes.read_all()})
        forgotten = trainer.forget(digests)
        click.echo(f"Forgot {forgotten} of {len(digests)}; {len(digests) - forgotten} had not been learned.")
        report_store(trainer)


def report_outcome(outcome: "Outcome") -> None:
    click.echo(f"Learned {outcome.new} new, corrected {outcome.corrected}, already knew {outcome.known}.")
    if outcome.contradictions:
        click.echo(f"{outcome.contradictions} given as both spam and ham were taken as ham.", err=True)


def report_store(trainer: "Trainer") -> None:
    from mailguard.store.lessons import SITE

    site, least = trainer.store.words.layer(SITE), trainer.config.filter.min_lessons
    click.echo(f"The store {trainer.store.location} now has {site.spam} spam and {site.ham} ham.")
    if min(site.spam, site.ham) < least:
        click.echo(
            f"Mail passes as untrained until {max(least - site.spam, 0)} more spam "
            f"and {max(least - site.ham, 0)} more ham are learned."
        )
