"""`train`."""

import re
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.learning import give_way_to_mail, report_outcome, report_store
from mailguard.cli.common.mailboxes import PATH, LabelledPathsCommand, Mailboxes
from mailguard.cli.options import ConfigSource, tenant_option, user_option, with_settings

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
@tenant_option
@with_settings
def train(
    source: ConfigSource,
    user: str,
    tenant: str,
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
    from mailguard.services.lessons import teach, teach_mailboxes
    from mailguard.store.lessons import CATEGORY_NAME

    if ids or label:
        if not ids or not label or spam or ham or categories:
            raise click.UsageError("--id ID and --as spam|ham go together, and without any PATH.")
        report_outcome(teach(actor := source.administrator(tenant), list(ids), label, user))
        report_store(actor.config, user, tenant)
        return
    if (user or tenant) and categories:
        raise click.UsageError(
            "Categories are the whole site's, so --category cannot go with --user or --tenant."
        )
    for name, _ in categories:
        if not re.fullmatch(CATEGORY_NAME, name):
            raise click.UsageError(
                f"--category {name!r}: expected up to 40 of A-Z, a-z, 0-9, '.', '_' and '-'"
            )
    wanted: list[tuple[str, Label, str]] = [(path, "spam", "") for path in spam]
    wanted += [(path, "ham", name) for name, path in (*(("", path) for path in ham), *categories)]
    if not wanted:
        raise click.UsageError("Name some mail to learn from, with --spam PATH or --ham PATH.")
    actor = source.administrator(tenant)
    give_way_to_mail()
    with Mailboxes(actor.config, [path for path, _, _ in wanted], "Learning") as mailboxes:
        labelled = ((mailboxes.read_as(label, path), label, category) for path, label, category in wanted)
        outcome, forwards = teach_mailboxes(actor, labelled, user)
    report_outcome(outcome)
    if forwards:
        click.echo(f"Took the attached messages in place of {forwards} forwards or reports.")
    report_store(actor.config, user, tenant)
