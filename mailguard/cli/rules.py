"""`rules test`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import line_for, print_json
from mailguard.cli.common.mailboxes import PATH
from mailguard.cli.common.scoring import envelope_options, judge_paths, network_option
from mailguard.cli.options import ConfigSource, json_option, user_option, with_settings
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.core.verdict import Decision
    from mailguard.filter.engine import FilterResult
    from mailguard.filter.rule_trial import Trial

_CUTOFF = click.FloatRange(0, 1, min_open=True)


@click.group()
def rules() -> None:
    """Try your own rules."""


@rules.command()
@click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]...")
@click.option("--history", "on_history", is_flag=True, help="Try them on the mail in the history.")
@click.option(
    "--rules", "draft", type=click.Path(path_type=Path), metavar="FILE", help="These, and not the config's."
)
@click.option("--days", type=click.FloatRange(0, 1e5), metavar="N", help="With --history: the last N days.")
@click.option("--ham-below", type=_CUTOFF, metavar="X", help="With --history: try this cutoff.")
@click.option("--spam-above", type=_CUTOFF, metavar="X", help="Likewise.")
@click.option("--quarantine-above", type=_CUTOFF, metavar="X", help="Likewise.")
@click.option("--reject-above", type=_CUTOFF, metavar="X", help="Likewise.")
@user_option
@network_option
@envelope_options
@json_option
@with_settings
def test(
    source: ConfigSource,
    paths: tuple[str, ...],
    on_history: bool,
    draft: Path | None,
    days: float | None,
    user: str,
    network: bool,
    client: str,
    helo: str,
    sender: str | None,
    as_json: bool,
    **given: float | None,
) -> None:
    """Show which rules match the mail in each PATH, or what they or other cutoffs would have changed.

    Nothing is recorded, learned or delivered.
    """
    from msgspec import structs

    from mailguard.filter.rules.draft import rules_in_file

    if bool(paths) == on_history:
        raise click.UsageError("Give either a PATH or --history.")
    if on_history and (user or network or client or helo or sender is not None):
        raise click.UsageError("--user, --network, --client, --helo and --sender are for a PATH.")
    cutoffs = {name: cutoff for name, cutoff in given.items() if cutoff is not None}
    if paths and (days is not None or cutoffs):
        raise click.UsageError("--days and the cutoffs are for --history.")
    config = source.load()
    if draft:
        try:
            config = structs.replace(config, rules=rules_in_file(draft))
            config.__post_init__()
        except ValueError as error:
            raise MailguardError(f"{draft}: {error}") from None
    tenant = config.tenants.get(config.tenancy.of(user))
    if not (config.rules or cutoffs or (tenant and tenant.rules)):
        raise MailguardError("there are no rules to try; put some in the config, or name a file with --rules")
    if on_history:
        from mailguard.services.actor import at_the_shell
        from mailguard.services.trials import try_rules

        since = 0 if days is None else time.time() - days * 86400
        trial = try_rules(at_the_shell(config), config.rules, since, cutoffs=cutoffs)
        if as_json:
            print_json([_trial_as_json(trial)])
        else:
            click.echo("\n".join(_trial_lines(trial)))
        return
    for name, result in judge_paths(config, paths, user, network, client, helo, sender):
        if as_json:
            print_json([_result_as_json(name, result)])
        else:
            click.echo("\n".join(_result_lines(name, result)))


def _fate(decision: "Decision") -> dict[str, str]:
    return {"verdict": decision.verdict, "action": decision.would or decision.action, "rule": decision.rule}


def _fate_text(decision: "Decision") -> str:
    return f"{decision.verdict}/{decision.would or decision.action}"


def _result_as_json(name: str, result: "FilterResult") -> dict[str, object]:
    from mailguard.core.verdict import MATCHED, UNJUDGED, UNPROVEN

    keys = {"matched": MATCHED, "unjudged": UNJUDGED, "unproven": UNPROVEN}
    named = {
        key: [match.outcome for match in result.checks if match.check == check] for key, check in keys.items()
    }
    return {"source": name, **_fate(result.overall), "score": result.overall.score, **named}


def _result_lines(name: str, result: "FilterResult") -> Iterator[str]:
    from mailguard.core.verdict import MATCHED, UNJUDGED, UNPROVEN

    found = [match for match in result.checks if match.check in (MATCHED, UNJUDGED, UNPROVEN)]
    decision, none = (
        result.overall,
        "" if any(match.check == MATCHED for match in found) else "; no rule matches",
    )
    yield f"{printable(name)}: {_fate_text(decision)}, by {decision.rule}{none}"
    yield from (f"  {match.outcome}: {match.sentence}" for match in found)


def _trial_as_json(trial: "Trial") -> dict[str, object]:
    changes = [
        {
            "id": change.entry.id,
            "subject": change.entry.subject,
            "before": _fate(change.before),
            "after": _fate(change.after),
            "taught": change.taught,
        }
        for change in trial.changes
    ]
    by_rule = {
        name: vars(counts) | {"unknown": dict(counts.unknown)} for name, counts in trial.by_rule.items()
    }
    return {"examined": trial.examined, "unjudged": trial.unjudged, "rules": by_rule, "changes": changes}


def _trial_lines(trial: "Trial") -> Iterator[str]:
    for change in trial.changes:
        warning = f" WARNING: {change.warning}" if change.warning else ""
        fates = f"{_fate_text(change.before)} -> {_fate_text(change.after)}"
        yield line_for(change.entry, f"{fates} by {change.after.rule}{warning}")
    yield f"{len(trial.changes):,} of {trial.examined:,} messages would have changed."
    if trial.unjudged:
        yield f"The history has too little to decide {trial.unjudged:,} of them again."
    for name, counts in trial.by_rule.items():
        yield f"{name}: matches {counts.matched:,}, changes {counts.changed:,}"
        if counts.unjudged:
            cause = f"The history has too little of: {', '.join(counts.unknown)}."
            yield f"  It could not be judged on {counts.unjudged:,} more. {cause}"
    if trial.hams_caught:
        yield f"WARNING: mail that was taught as ham would have been treated as spam: {trial.hams_caught:,}."
