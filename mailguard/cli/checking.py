"""`check`, `explain` and `tokens`."""

import json
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mailguard.cli.mailboxes import PATH, Mailboxes
from mailguard.cli.options import ConfigSource, json_option, scorer_option, with_settings
from mailguard.safetext import printable

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.engine import Assessment


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@json_option
@scorer_option
@with_settings
def check(source: ConfigSource, paths: tuple[str, ...], as_json: bool) -> None:
    """Score mail, and print a line for each message.

    A PATH is a message file, an mbox (also compressed), a Maildir, a folder of message files, or - for
    standard input. The exit status is 0 whatever the verdicts.
    """
    for name, assessment in _assess(source.load(), paths):
        judgement = assessment.overall
        if as_json:
            line = json.dumps(_summary(name, assessment))
        else:
            line = f"{judgement.verdict:9} {judgement.score:.4f}  {printable(name)}"
            line += f"  ({judgement.category})" if judgement.category else ""
        sys.stdout.write(line + "\n")


@click.command()
@click.argument("path", type=PATH)
@click.option("--top", default=15, type=click.IntRange(0), help="How many tokens to list; 0 for all.")
@json_option
@scorer_option
@with_settings
def explain(source: ConfigSource, path: str, top: int, as_json: bool) -> None:
    """Show why a message got its score, token by token."""
    config = source.load()
    for name, assessment in _assess(config, (path,)):
        assert assessment.evidence
        judgement, start, clues = assessment.overall, assessment.evidence.start, assessment.evidence.clues()
        shown, rest = (clues[:top], clues[top:]) if top else (clues, [])
        rest_weight = sum(clue.weight for clue in rest)
        if as_json:
            reasons = {"start": start, "clues": [clue._asdict() for clue in shown], "others": rest_weight}
            click.echo(json.dumps({**_summary(name, assessment), "rule": judgement.rule, **reasons}))
            continue
        click.echo(f"{printable(name)}: {judgement.verdict}, score {judgement.score:.4f}")
        if judgement.rule != "score":
            click.echo(f"Decided by the rule '{judgement.rule}', not by the words below.")
        click.echo(f"{'weight':>8} {'spam':>7} {'ham':>7}  token")
        for clue in shown:
            click.echo(f"{clue.weight:+8.3f} {clue.spam:7} {clue.ham:7}  {printable(clue.word)}")
        if rest:
            click.echo(f"{rest_weight:+8.3f} {'':15}  ({len(rest)} weaker tokens)")
        if config.filter.scorer != "fisher":
            click.echo(f"{start:+8.3f} {'':15}  (starting point)")
            click.echo(f"{start + sum(clue.weight for clue in clues):+8.3f} {'':15}  = the log-odds of spam")
        click.echo()


@click.command()
@click.argument("path", type=PATH)
@with_settings
def tokens(source: ConfigSource, path: str) -> None:
    """Print a message's tokens, one a line."""
    from mailguard.message.reading import read
    from mailguard.message.tokens import Scan

    config = source.load()
    with Mailboxes(config, [path], "Reading", bar=False) as mailboxes:
        for message in mailboxes.read_all():
            scan = Scan([read(message.raw, config.filter.subject_tag).passages])
            click.echo("\n".join(map(printable, scan.spellings().values())))


def _assess(config: "Config", paths: tuple[str, ...]) -> Iterator[tuple[str, "Assessment"]]:
    from mailguard.engine import Engine
    from mailguard.mail import Mail
    from mailguard.store.follower import catch_up

    catch_up(config)
    names: deque[str] = deque()

    def mails(mailboxes: Mailboxes) -> Iterator[Mail]:
        for message in mailboxes.read_all():
            names.append(message.source)
            yield Mail(message.raw, id="")

    # Results that go to the terminal show the progress themselves.
    with Mailboxes(config, paths, "Checking", bar=not sys.stdout.isatty()) as mailboxes:
        for assessment in Engine(config).judge_all(mails(mailboxes)):
            yield names.popleft(), assessment


def _summary(name: str, assessment: "Assessment") -> dict[str, object]:
    judgement = assessment.overall
    summary = {"source": name, "verdict": judgement.verdict, "score": judgement.score}
    return {**summary, "category": judgement.category} if judgement.category else summary
