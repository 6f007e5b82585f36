"""`train` and `forget`."""

import os
import re
from typing import TYPE_CHECKING

import click

from mailguard.cli.mailboxes import PATH, LabelledPathsCommand, Mailboxes
from mailguard.cli.options import ConfigSource, user_option, with_settings

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.training.trainer import LearnResult, Trainer
    from mailguard.verdict import Label


@click.command(cls=LabelledPathsCommand)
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
@click.option("--id", "ids", multiple=True, metavar="ID", help="A message in the history, by its id.")
@click.option("--as", "label", type=click.Choice(["spam", "ham"]), help="What the --id messages are.")
@user_option
@with_settings
def train(
    source: ConfigSource,
    user: str,
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    categories: tuple[tuple[str, str], ...],
    ids: tuple[str, ...],
    label: "Label | None",
) -> None:
    """Learn from mail.

    A PATH is a message file, an mbox (also compressed), a Maildir, a folder of message files, or - for
    standard input. Each option can be repeated. Teaching a message again changes nothing, and teaching it
    with the other label corrects it.
    """
    from mailguard.store.lessons import CATEGORY_NAME, layer_of
    from mailguard.training.intake import Material
    from mailguard.training.trainer import Teaching, open_trainer

    if ids or label:
        if not ids or not label or spam or ham or categories:
            raise click.UsageError("--id ID and --as spam|ham go together, and without any PATH.")
        _train_from_history(source, list(ids), label, user)
        return
    if user and categories:
        raise click.UsageError("Categories are the whole site's, so --category cannot go with --user.")
    for name, _ in categories:
        if not re.fullmatch(CATEGORY_NAME, name):
            raise click.UsageError(
                f"--category {name!r}: expected up to 40 of A-Z, a-z, 0-9, '.', '_' and '-'"
            )
    wanted: list[tuple[str, Label, str]] = [(path, "spam", "") for path in spam]
    wanted += [(path, "ham", name) for name, path in (*(("", path) for path in ham), *categories)]
    if not wanted:
        raise click.UsageError("Name some mail to learn from, with --spam PATH or --ham PATH.")
    config = source.load()
    person = config.people.person(user)
    give_way_to_mail()
    with open_trainer(config) as trainer:
        with Mailboxes(config, [path for path, _, _ in wanted], "Learning") as mailboxes:
            outcome = trainer.learn(
                (
                    Teaching(material, label, category)
                    for path, label, category in wanted
                    for material in Material.of_each(
                        (message.raw for message in mailboxes.read(path)), config
                    )
                ),
                layer_of(person),
            )
        report_outcome(outcome)
        report_store(trainer, person)


def _train_from_history(source: ConfigSource, ids: list[str], label: "Label", user: str) -> None:
    from mailguard.history.upkeep import teach
    from mailguard.training.trainer import open_trainer

    config = source.load()
    person = config.people.person(user)
    report_outcome(teach(config, ids, label, person, "command"))
    with open_trainer(config) as trainer:
        report_store(trainer, person)


@click.command()
@click.argument("paths", nargs=-1, type=PATH, metavar="PATH...")
@user_option
@click.option("--all", "everything", is_flag=True, help="With --user: erase all that is kept about them.")
@with_settings
def forget(source: ConfigSource, paths: tuple[str, ...], user: str, everything: bool) -> None:
    """Unlearn messages, as if they had never been taught."""
    from mailguard.store.lessons import layer_of
    from mailguard.training.trainer import open_trainer

    if everything == bool(paths) or (everything and not user):
        raise click.UsageError("Give either PATH..., or --user ADDRESS --all.")
    config = source.load()
    person = config.people.person(user)
    with open_trainer(config, create=everything) as trainer:
        if everything:
            click.echo(f"Erased {trainer.forget_person(person)} lessons and sent Message-IDs of {person}.")
            _erase_records(config, person)
        else:
            with Mailboxes(config, paths, "Reading") as mailboxes:
                digests = list({trainer.material(message.raw).digest for message in mailboxes.read_all()})
            forgotten = trainer.forget(digests, layer_of(person))
            click.echo(
                f"Forgot {forgotten} of {len(digests)}; {len(digests) - forgotten} had not been learned."
            )
        report_store(trainer, person)


def _erase_records(config: "Config", person: str) -> None:
    from mailguard.history.upkeep import erase_person
    from mailguard.quarantine.spool import Spool

    held = Spool(config.state_dir).disown(lambda address: config.people.person(address) == person)
    entries = erase_person(config, person)
    click.echo(f"Erased {entries} entries of the history, and their claim to {held} held messages.")


def give_way_to_mail() -> None:
    """Learning can keep a processor busy for minutes, beside a daemon that needs one at once."""
    os.nice(10)


def report_outcome(outcome: "LearnResult") -> None:
    click.echo(f"Learned {outcome.new} new, corrected {outcome.corrected}, already knew {outcome.known}.")
    if outcome.contradictions:
        click.echo(f"{outcome.contradictions} given as both spam and ham were taken as ham.", err=True)


def report_store(trainer: "Trainer", person: str = "") -> None:
    from mailguard.store.lessons import SITE, layer_of

    site = trainer.store.words.layer(SITE)
    spam, ham, theirs = site.spam, site.ham, ""
    if person:
        own = trainer.store.words.layer(layer_of(person))
        spam, ham, theirs = spam + own.spam, ham + own.ham, f", and {own.spam} and {own.ham} for {person}"
    click.echo(f"The store {trainer.store.location} now has {site.spam} spam and {site.ham} ham{theirs}.")
    least = trainer.config.filter.min_lessons
    if wanted := [
        f"{least - has} more {label}" for label, has in (("spam", spam), ("ham", ham)) if has < least
    ]:
        click.echo(f"Mail passes as untrained until {' and '.join(wanted)} are learned.")
