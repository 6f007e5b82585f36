"""`retrain`."""

import functools
import os
import sys

import click

from mailguard.cli.common.learning import give_way_to_mail, report_outcome, report_store
from mailguard.cli.common.mailboxes import Mailboxes
from mailguard.cli.options import ConfigSource, with_settings
from mailguard.core.errors import MailguardError


@click.command()
@with_settings
def retrain(source: ConfigSource) -> None:
    """Learn what is new in the configured sources, and refit the model."""
    from mailguard.learning.following.poll import Poll
    from mailguard.learning.training.trainer import open_trainer
    from mailguard.records.audit.lessons import record_lessons
    from mailguard.store.lessons import SITE, USER_PREFIX

    config = source.load()
    give_way_to_mail()
    paths = [str(source.path) for source in config.sources if source.path and os.access(source.path, os.R_OK)]
    with open_trainer(config) as trainer:
        with Mailboxes(config, paths, "Learning") as mailboxes:
            poll = Poll(
                trainer, mailboxes.skipped, taught=functools.partial(record_lessons, config, "folder")
            )
            poll.learn_paths(mailboxes.advance)
            accounts = poll.find_accounts()
            unseen = not (accounts and sys.stderr.isatty())
            with click.progressbar(accounts, label="Accounts", file=sys.stderr, hidden=unseen) as bar:
                poll.learn_accounts(accounts, lambda: bar.update(1))
            poll.refresh_stale(accounts)
        for failure in poll.result.failures:
            click.echo(f"mailguard: {failure}", err=True)
        layers = trainer.store.words.layers().items()
        before = sum(
            row.spam + row.ham for name, row in layers if name == SITE or name.startswith(USER_PREFIX)
        )
        trainer.refit()
        report_outcome(poll.result.outcome)
        if personal := [count for layer, count in poll.result.changes.items() if layer != SITE]:
            people = "1 user" if len(personal) == 1 else f"{len(personal)} users"
            click.echo(f"Of these, {sum(personal)} are the personal lessons of {people}.")
        if before > (most := config.store.max_lessons):
            click.echo(f"Expired the oldest of {before} lessons, as store.max_lessons is {most}.")
        report_store(trainer.config)
    if poll.result.failures:
        raise MailguardError(f"{len(poll.result.failures)} of the sources could not be read; the rest were")
