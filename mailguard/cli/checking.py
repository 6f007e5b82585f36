"""`check`, `explain` and `tokens`."""

import json
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mailguard.cli.mailboxes import PATH, Mailboxes
from mailguard.cli.options import ConfigSource, json_option, scorer_option, user_option, with_settings
from mailguard.errors import MailguardError
from mailguard.plumbing.safetext import printable

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.pipeline.engine import Assessment
    from mailguard.verdict import Judgement


def _ip_address(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    if text is None:
        return ""
    from ipaddress import ip_address

    try:
        return str(ip_address(text.strip("[] ").removeprefix("::ffff:")))
    except ValueError:
        raise click.BadParameter("expected an IP address, such as 192.0.2.1") from None


_client_option = click.option(
    "--client",
    callback=_ip_address,
    metavar="IP",
    help="Where the mail came from, for the allow and deny lists.",
)
_RULES = {
    "untrained": "too little is learned to judge by the words below",
    "gtube": "it holds the GTUBE test string",
    "reply": "it answers mail that one of our users sent, so it leans further to ham than its words say",
    "allow": "its sender is on the allow list",
    "deny": "its sender is on the deny list",
}


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@user_option
@_client_option
@json_option
@scorer_option
@with_settings
def check(source: ConfigSource, paths: tuple[str, ...], user: str, client: str, as_json: bool) -> None:
    """Score mail, and print a line for each message.

    A PATH is a message file, an mbox (also compressed), a Maildir, a folder of message files, or - for
    standard input. The exit status is 0 whatever the verdicts.
    """
    describe = _json_line if as_json else _text_line
    # Buffered even where Python is told not to, as a write for each line is a good part of the cost.
    with open(
        sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
    ) as output:
        for name, assessment in _assess(source.load(), paths, user, client):
            output.write(describe(name, assessment.overall))


def _json_line(name: str, judgement: "Judgement") -> str:
    # Only the name needs escaping, and encoding a whole object takes several times as long.
    found = f'"verdict": "{judgement.verdict}", "score": {judgement.score}'
    category = f', "category": "{judgement.category}"' if judgement.category else ""
    return f'{{"source": {json.dumps(name)}, {found}{category}}}\n'


def _text_line(name: str, judgement: "Judgement") -> str:
    category = f"  ({judgement.category})" if judgement.category else ""
    return f"{judgement.verdict:9} {judgement.score:.4f}  {printable(name)}{category}\n"


@click.command()
@click.argument("path", type=PATH)
@click.option("--top", default=15, type=click.IntRange(0), help="How many tokens to list; 0 for all.")
@user_option
@_client_option
@json_option
@scorer_option
@with_settings
def explain(source: ConfigSource, path: str, top: int, user: str, client: str, as_json: bool) -> None:
    """Show why a message got its score, token by token."""
    config = source.load()
    for name, assessment in _assess(config, (path,), user, client):
        assert assessment.evidence
        judgement, start, clues = assessment.overall, assessment.evidence.start, assessment.evidence.clues()
        shown, rest = (clues[:top], clues[top:]) if top else (clues, [])
        rest_weight = sum(clue.weight for clue in rest)
        if as_json:
            reasons = {"start": start, "clues": [clue._asdict() for clue in shown], "others": rest_weight}
            click.echo(
                json.dumps({**json.loads(_json_line(name, judgement)), "rule": judgement.rule, **reasons})
            )
            continue
        click.echo(f"{printable(name)}: {judgement.verdict}, score {judgement.score:.4f}")
        if judgement.rule != "score":
            click.echo(f"Rule {judgement.rule}: {_RULES[judgement.rule.partition('-')[0]]}.")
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
    from mailguard.features.tokens import Scan
    from mailguard.training.intake import Material

    config = source.load()
    with Mailboxes(config, [path], "Reading", bar=False) as mailboxes:
        for message in mailboxes.read_all():
            scan = Scan([Material.of(message.raw, config).passages])
            click.echo("\n".join(map(printable, scan.spellings().values())))


def _assess(
    config: "Config", paths: tuple[str, ...], user: str, client: str
) -> Iterator[tuple[str, "Assessment"]]:
    from mailguard.pipeline.engine import Engine
    from mailguard.store.follower import catch_up
    from mailguard.verdict import Mail

    catch_up(config)
    names: deque[str] = deque()
    failures: list[MailguardError] = []

    def mails(mailboxes: Mailboxes) -> Iterator[Mail]:
        try:
            for message in mailboxes.read_all():
                names.append(message.source)
                yield Mail(message.raw, recipients=(user,) if user else (), client=client, id="")
        except MailguardError as error:
            # Raised below, once the messages already read have had their answers.
            failures.append(error)

    # Results that go to the terminal show the progress themselves.
    with Mailboxes(config, paths, "Checking", bar=not sys.stdout.isatty()) as mailboxes:
        for assessment in Engine(config).judge_all(mails(mailboxes)):
            yield names.popleft(), assessment
    if failures:
        raise failures[0]
