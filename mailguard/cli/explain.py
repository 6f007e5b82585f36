"""`explain`."""

import json
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import PATH
from mailguard.cli.common.scoring import assess, client_option, json_line
from mailguard.cli.options import (
    ConfigSource,
    json_option,
    scorer_option,
    user_option,
    with_settings,
)
from mailguard.plumbing.safetext import printable

if TYPE_CHECKING:
    pass


_RULES = {
    "untrained": "too little is learned to judge by the words below",
    "gtube": "it holds the GTUBE test string",
    "reply": "it answers mail that one of our users sent, so it leans further to ham than its words say",
    "allow": "its sender is on the allow list",
    "deny": "its sender is on the deny list",
}


@click.command()
@click.argument("path", type=PATH)
@click.option("--top", default=15, type=click.IntRange(0), help="How many tokens to list; 0 for all.")
@user_option
@client_option
@json_option
@scorer_option
@with_settings
def explain(source: ConfigSource, path: str, top: int, user: str, client: str, as_json: bool) -> None:
    """Show why a message got its score, token by token."""
    config = source.load()
    for name, assessment in assess(config, (path,), user, client):
        assert assessment.evidence
        judgement, start, clues = assessment.overall, assessment.evidence.start, assessment.evidence.clues()
        shown, rest = (clues[:top], clues[top:]) if top else (clues, [])
        rest_weight = sum(clue.weight for clue in rest)
        if as_json:
            reasons = {"start": start, "clues": [clue._asdict() for clue in shown], "others": rest_weight}
            click.echo(
                json.dumps({**json.loads(json_line(name, judgement)), "rule": judgement.rule, **reasons})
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
