"""`explain`."""

import json

import click

from mailguard.cli.common.listing import check_line
from mailguard.cli.common.mailboxes import PATH
from mailguard.cli.common.scoring import envelope_options, json_line, judge_paths, network_option
from mailguard.cli.options import (
    ConfigSource,
    json_option,
    scorer_option,
    user_option,
    with_settings,
)
from mailguard.core.safetext import printable


@click.command()
@click.argument("path", type=PATH)
@click.option("--top", default=15, type=click.IntRange(0), help="How many tokens to list; 0 for all.")
@user_option
@network_option
@envelope_options
@json_option
@scorer_option
@with_settings
def explain(
    source: ConfigSource,
    path: str,
    top: int,
    user: str,
    network: bool,
    client: str,
    helo: str,
    sender: str | None,
    as_json: bool,
) -> None:
    """Show why a message got its verdict: what each check found, and the score token by token."""
    import msgspec

    from mailguard.core.verdict import decision_sentence
    from mailguard.records.history.entry import CheckSummary

    config = source.load()
    for name, result in judge_paths(config, (path,), user, network, client, helo, sender):
        decision, evidence = result.overall, result.evidence
        clues = evidence.clues() if evidence else []
        start, terms = (evidence.opinion.start, evidence.opinion.terms) if evidence else (0.0, ())
        from_terms = sum(term.weight for term in terms)
        shown, rest = (clues[:top], clues[top:]) if top else (clues, [])
        rest_weight = sum(clue.weight for clue in rest)
        summaries = list(map(CheckSummary.of, result.checks))
        if as_json:
            checks = msgspec.to_builtins(summaries)
            reasons = {
                "start": start,
                "clues": [clue._asdict() for clue in shown],
                "others": rest_weight + from_terms,
                "terms": [term._asdict() for term in terms],
            }
            click.echo(
                json.dumps(
                    {
                        **json.loads(json_line(name, decision)),
                        "rule": decision.rule,
                        "checks": checks,
                        **reasons,
                    }
                )
            )
            continue
        click.echo(f"{printable(name)}: {decision.verdict}, score {decision.score:.4f}")
        if decision.rule != "score":
            click.echo(f"Rule {decision.rule}: {decision_sentence(decision.rule)}")
        for summary in summaries:
            click.echo(check_line(summary))
        if not evidence:
            click.echo()
            continue
        click.echo(f"{'weight':>8} {'spam':>7} {'ham':>7}  token")
        for clue in shown:
            click.echo(f"{clue.weight:+8.3f} {clue.spam:7} {clue.ham:7}  {printable(clue.word)}")
        if rest:
            click.echo(f"{rest_weight:+8.3f} {'':15}  ({len(rest)} weaker tokens)")
        if config.filter.scorer != "fisher":
            click.echo(f"{start:+8.3f} {'':15}  (starting point)")
            for term in terms:
                click.echo(f"{term.weight:+8.3f} {'':15}  ({term.name})")
            total = start + sum(clue.weight for clue in clues) + from_terms
            click.echo(f"{total:+8.3f} {'':15}  = the log-odds of spam")
        click.echo()
