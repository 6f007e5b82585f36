"""`dmarc` and its subcommand."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.records.dmarc.summary import DomainSummary


@click.group()
def dmarc() -> None:
    """Read what receivers report about mail from your domains."""


@dmarc.command()
@click.argument("domain", default="")
@click.option(
    "--days", type=click.IntRange(1, 3650), default=30, show_default=True, help="How far to look back."
)
@json_option
@with_settings
def summary(source: ConfigSource, domain: str, days: int, as_json: bool) -> None:
    """Show who sends as your domains, what fails, and whether p=reject is safe."""
    from mailguard.services.dmarc import summaries

    found = summaries(actor := source.administrator(), domain, days)
    if not (address := actor.config.dmarc.report_address):
        click.echo("No reports are read until dmarc.report_address is set.", err=True)
    elif not any(summary.reporters for summary in found):
        click.echo(f"No report has been counted. Your DMARC record needs rua=mailto:{address}.", err=True)
    if as_json:
        print_json(found)
    elif found:
        click.echo("\n\n".join("\n".join(map(printable, _lines(summary))) for summary in found))


def _lines(summary: "DomainSummary") -> Iterator[str]:
    from mailguard.records.dmarc.summary import HEADINGS

    policy = f", p={summary.policy}" if summary.policy else ""
    yield f"{summary.domain}{policy}: {sum(summary.messages.values()):,} messages since {summary.days[0]}"
    yield summary.advice
    for kind, heading in HEADINGS.items():
        if sources := [source for source in summary.sources if source.kind == kind]:
            yield from ("", f"{heading}: {summary.messages[kind]:,}")
        for source in sources:
            addresses = ", ".join(ip for ip in source.addresses if ip != source.sender)
            sender = f"{source.sender or 'unnamed'}{f' ({addresses})' if addresses else ''}"
            yield f"{source.messages:>9,}  {sender}, says {', '.join(source.reporters[:5])}"
            yield f"{'':11}{source.why}"
        if rest := summary.messages[kind] - sum(source.messages for source in sources):
            yield f"{rest:>9,}  from others"
    if summary.reporters:
        yield from ("", "Reported by")
    for reporter in summary.reporters:
        total = sum(reporter.messages.values())
        failed = total - reporter.messages["passed"]
        yield f"{total:>9,}  {reporter.name}: {failed:,} failed; reports: {reporter.reports:,}"
