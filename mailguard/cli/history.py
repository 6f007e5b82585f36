"""`history`."""

import time
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import check_line, line_for, print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.records.history.entry import Entry
    from mailguard.records.history.reasons import Pull


@click.command()
@click.argument("words", nargs=-1)
@click.option("--id", "mail_id", metavar="ID", help="Show this message in full, with its main clues.")
@click.option("--sender", default="", metavar="WORDS", help="Only from this name or address.")
@click.option("--recipient", default="", metavar="WORDS", help="Only to this address or @domain.")
@click.option("--login", default="", metavar="NAME", help="Only mail that this user sent.")
@click.option("--verdict", type=click.Choice(["ham", "unsure", "spam", "untrained", "none"]))
@click.option("--status", default="", help="Only this fate, such as delivered, rejected or quarantined.")
@click.option("--disagree", is_flag=True, help="Only observed mail that just one of the filters called spam.")
@click.option("--hours", type=click.FloatRange(0, 1e6), metavar="N", help="Only the last N hours.")
@click.option(
    "--limit", default=50, type=click.IntRange(1, 10**9), metavar="N", help="At most N; 50 by default."
)
@json_option
@with_settings
def history(
    source: ConfigSource,
    words: tuple[str, ...],
    mail_id: str | None,
    sender: str,
    recipient: str,
    login: str,
    verdict: str | None,
    status: str,
    disagree: bool,
    hours: float | None,
    limit: int,
    as_json: bool,
) -> None:
    """Find out what became of a message, and why.

    Lists, newest first, the mail that has all the WORDS in its id, queue id, client, login, addresses,
    subject or Message-ID. `train --id ID --as spam|ham` corrects a verdict.
    """
    import msgspec

    from mailguard.services.history import Query, explain, search

    actor = source.administrator()
    if mail_id is not None:
        entry, reasons = explain(actor, mail_id)
        if as_json:
            print_json([{**msgspec.structs.asdict(entry), "clues": reasons.clues(15)}])
        else:
            _print_in_full(entry, reasons.clues(15))
        return
    since = 0 if hours is None else time.time() - hours * 3600
    query = Query(
        " ".join(words),
        verdict or "",
        status,
        since,
        limit=limit,
        disagree=disagree,
        sender=sender,
        recipient=recipient,
        login=login,
    )
    entries = search(actor, query)
    if as_json:
        print_json(entries)
    elif not entries:
        click.echo("No message matches.", err=True)
    else:
        for entry in entries:
            observed = f" would={entry.would:10} other={entry.other_verdict:6}" if entry.would else ""
            click.echo(line_for(entry, f"{entry.verdict:9} {entry.score:.4f} {entry.status:11}{observed}"))


def _print_in_full(entry: "Entry", clues: "list[Pull]") -> None:
    import msgspec

    from mailguard.core.verdict import decision_sentence

    shown = {
        "time": f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}",
        "recipients": ", ".join(entry.recipients),
    }
    for name, value in (msgspec.structs.asdict(entry) | shown).items():
        if value != "" and name not in ("checks", "fates", "lessons"):
            click.echo(f"{name:11} {value}")
    if entry.rule != "score" and (sentence := decision_sentence(entry.rule)):
        click.echo(f"{'why':11} {sentence}")
    for fate in entry.fates if len(entry.fates) > 1 else ():
        click.echo(
            f"{'for':11} {fate.recipient}: {fate.verdict} {fate.score:.4f}, {fate.status}: {fate.reply}"
        )
    for lesson in entry.lessons:
        presumed = ", presumed" if lesson.presumed else ""
        click.echo(f"{'lesson':11} {lesson.label} for {printable(lesson.user) or 'the site'}{presumed}")
    for summary in entry.checks:
        click.echo(check_line(summary))
    for clue in clues:
        click.echo(f"{clue.weight:+11.3f} {printable(clue.word)}")
