"""`forget`."""

from typing import TYPE_CHECKING

import click

from mailguard.cli.common.learning import report_store
from mailguard.cli.common.mailboxes import PATH, Mailboxes
from mailguard.cli.options import ConfigSource, user_option, with_settings
from mailguard.core.addresses import readable, without_detail

if TYPE_CHECKING:
    from mailguard.config import Config


@click.command()
@click.argument("paths", nargs=-1, type=PATH, metavar="PATH...")
@user_option
@click.option("--all", "everything", is_flag=True, help="With --user: erase all that is kept about them.")
@with_settings
def forget(source: ConfigSource, paths: tuple[str, ...], user: str, everything: bool) -> None:
    """Unlearn messages, as if they had never been taught."""
    from mailguard.learning.training.messages import forget_messages
    from mailguard.learning.training.trainer import open_trainer
    from mailguard.store.lessons import layer_of

    if everything == bool(paths) or (everything and not user):
        raise click.UsageError("Give either PATH..., or --user ADDRESS --all.")
    config = source.load()
    person = config.people.person(user)
    if everything and not _is_named_outright(config, user, person):
        raise click.UsageError(
            f"Mail for {readable(user)} counts as {readable(person)}'s. To erase all that is kept about "
            f"{readable(person)}, give that address."
        )
    with open_trainer(config, create=everything) as trainer:
        if everything:
            click.echo(
                f"Erased {trainer.forget_person(person)} lessons and sent Message-IDs of {readable(person)}."
            )
            _erase_records(config, person)
        else:
            with Mailboxes(config, paths, "Reading") as mailboxes:
                forgotten, named = forget_messages(trainer, mailboxes.read_all(), layer_of(person))
            click.echo(f"Forgot {forgotten} of {named}; {named - forgotten} had not been learned.")
        report_store(trainer, person)


def _is_named_outright(config: "Config", user: str, person: str) -> bool:
    """Through a catch-all, or with `-` as a delimiter, a mistyped name leads to somebody else."""
    return any(config.people.aliases.get(name, name) == person for name in (user, without_detail(user)))


def _erase_records(config: "Config", person: str) -> None:
    from mailguard.console.selfservice.links import erase_mailings
    from mailguard.records.history.retention import erase_person
    from mailguard.records.quarantine.manager import Quarantine

    erase_mailings(config, person)
    held = Quarantine(config).disown(person)
    entries = erase_person(config, person)
    click.echo(f"Erased {entries} entries of the history, and their claim to {held} held messages.")
