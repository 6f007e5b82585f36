"""`explain`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from mailguard.cli.common.listing import check_line
from mailguard.cli.common.mailboxes import PATH
from mailguard.cli.common.scoring import envelope_options, json_line, judge_paths, network_option
from mailguard.cli.options import (
    ConfigSource,
    json_option,
    scorer_option,
    tenant_option,
    user_option,
    with_settings,
)
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.scoring.evidence import Clue, Evidence
    from mailguard.scoring.opinion import Term


@click.command()
@click.argument("path", type=PATH)
@click.option("--top", default=15, type=click.IntRange(0), help="How many tokens to list; 0 for all.")
@user_option
@tenant_option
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
    tenant: str,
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
    for name, result in judge_paths(config, (path,), user, network, client, helo, sender, tenant):
        decision, summaries = result.overall, list(map(CheckSummary.of, result.checks))
        working = _Working.of(result.evidence, top) if result.evidence else _Working()
        if as_json:
            checks = {"rule": decision.rule, "checks": msgspec.to_builtins(summaries)}
            click.echo(json.dumps(json.loads(json_line(name, decision)) | checks | working.as_json()))
            continue
        click.echo(f"{printable(name)}: {decision.verdict}, score {decision.score:.4f}")
        if decision.rule != "score":
            click.echo(f"Rule {decision.rule}: {decision_sentence(decision.rule)}")
        for summary in summaries:
            click.echo(check_line(summary))
        if result.evidence:
            working.print(config.filter.has_starter, adds_up=config.filter.scorer != "fisher")
        click.echo()


class _Working(NamedTuple):
    """The parts of a score, in log-odds."""

    start: float = 0.0
    shown: "Sequence[Clue]" = ()
    weaker: "Sequence[Clue]" = ()
    terms: "Sequence[Term]" = ()
    of_starter: float = 0.0
    """Its part in the tokens' weights, and the signals."""

    @classmethod
    def of(cls, evidence: "Evidence", top: int) -> "_Working":
        from mailguard.scoring.opinion import Term

        parts, clues = evidence.opinion.parts(), evidence.clues()
        terms = [*(Term(f"signal {name}", weight) for name, weight in parts.signals.items()), *parts.terms]
        return cls(parts.start, clues[: top or None], clues[top or len(clues) :], terms, parts.starters_total)

    def as_json(self) -> dict[str, object]:
        return {
            "start": self.start,
            "clues": [clue._asdict() for clue in self.shown],
            "others": _total(self.weaker) + _total(self.terms),
            "terms": [term._asdict() for term in self.terms],
            "starter": self.of_starter,
        }

    def print(self, has_starter: bool, adds_up: bool) -> None:
        def line(weight: float, text: str, spam: object = "", ham: object = "", starter: float = 0) -> None:
            its_part = f" {starter:+8.3f}" if starter else " " * 9
            click.echo(f"{weight:+8.3f} {spam:>7} {ham:>7}{its_part * has_starter}  {text}")

        click.echo(f"{'weight':>8} {'spam':>7} {'ham':>7}{'  starter' * has_starter}  token")
        for clue in self.shown:
            line(clue.weight, printable(clue.word), clue.spam, clue.ham, clue.starter)
        if self.weaker:
            line(_total(self.weaker), f"({len(self.weaker)} weaker tokens)")
        if not adds_up:
            return
        line(self.start, "(starting point)")
        for term in self.terms:
            line(term.weight, f"({term.name})")
        total = self.start + _total(self.shown) + _total(self.weaker) + _total(self.terms)
        line(total, "= the log-odds of spam")
        if has_starter:
            of_site = total - self.start - self.of_starter
            click.echo(f"The starter gave {self.of_starter:+.3f} of that, and your lessons {of_site:+.3f}.")


def _total(parts: "Sequence[Clue] | Sequence[Term]") -> float:
    return sum(part.weight for part in parts)
