"""`train`."""

import re
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.learning import give_way_to_mail, report_outcome, report_store
from mailguard.cli.common.mailboxes import PATH, LabelledPathsCommand, Mailboxes
from mailguard.cli.options import ConfigSource, user_option, with_settings

if TYPE_CHECKING:
    from mailguard.core.verdict import Label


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
    with the other label corrects it. A forward that reports attached messages teaches those.
    """
    from mailguard.learning.training.messages import Unwrapping
    from mailguard.learning.training.trainer import Teaching, open_trainer
    from mailguard.store.lessons import CATEGORY_NAME, layer_of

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
        unwrapping = Unwrapping(trainer, layer_of(person))
        with Mailboxes(config, [path for path, _, _ in wanted], "Learning") as mailboxes:
            outcome = unwrapping.learn(
                Teaching(material, label, category)
                for path, label, category in wanted
                for material in unwrapping.materials(mailboxes.read_as(label, path), label)
            )
        report_outcome(outcome)
        if unwrapping.reports:
            click.echo(f"Took the attached messages in place of {unwrapping.reports} forwards or reports.")
        report_store(trainer, person)


def _train_from_history(source: ConfigSource, ids: list[str], label: "Label", user: str) -> None:
    from mailguard.learning.training.trainer import open_trainer
    from mailguard.records.history.teaching import teach

    config = source.load()
    person = config.people.person(user)
    report_outcome(teach(config, ids, label, person, "command"))
    with open_trainer(config) as trainer:
        report_store(trainer, person)
