"""`retrain`."""

import click

from mailguard.cli.learning import report_outcome, report_store
from mailguard.cli.mailboxes import Mailboxes
from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@with_settings
def retrain(source: ConfigSource) -> None:
    """Learn what is new in the configured sources, and refit the model."""
    from mailguard.sources.bookmarks import Bookmarks, NewMessages
    from mailguard.training.trainer import Teaching, open_trainer

    config = source.load()
    with open_trainer(config) as trainer:
        bookmarks = Bookmarks(config.state_dir)
        with Mailboxes(config, [str(folder.path) for folder in config.sources], "Learning") as mailboxes:
            news = {
                folder: NewMessages(
                    str(folder.path),
                    bookmarks.get(f"{trainer.store.identity} {folder.label} {folder.path}"),
                    mailboxes.skipped,
                    mailboxes.advance,
                    mailboxes.max_bytes,
                )
                for folder in config.sources
            }
            outcome = trainer.learn(
                Teaching(trainer.material(message.raw), folder.label, teacher="folder")
                for folder, messages in news.items()
                for message in messages
            )
        for folder, messages in news.items():
            bookmarks.save(f"{trainer.store.identity} {folder.label} {folder.path}", messages.bookmark)
        trainer.refit()
        report_outcome(outcome)
        report_store(trainer)
