"""`campaigns` and its subcommands."""

from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.services.campaigns import CampaignSummary
    from mailguard.services.recall import RecalledCopy


@click.group()
def campaigns() -> None:
    """See groups of near-identical mail, judge one, and take its copies out of the inboxes.

    An ID is a campaign's, or that of any of its copies in the history.
    """


@campaigns.command("list")
@click.option("--days", type=click.IntRange(1, 3650), default=7, help="How far back to look. Unset, 7.")
@click.option("--limit", type=click.IntRange(1), default=50, help="How many to list. Unset, 50.")
@json_option
@with_settings
def list_all(source: ConfigSource, days: int, limit: int, as_json: bool) -> None:
    """List the campaigns. Large ones that await a judgement come first."""
    from mailguard.services.campaigns import list_campaigns

    listing = list_campaigns(source.administrator(), days, limit)
    if as_json:
        print_json(listing.campaigns)
    else:
        for campaign in listing.campaigns:
            click.echo(_line(campaign))
    if not listing.campaigns:
        click.echo("There are no campaigns.", err=True)
    elif listing.has_more:
        click.echo("There are more; raise --limit to see them.", err=True)


@campaigns.command()
@click.argument("mail_id", metavar="ID")
@click.argument("label", type=click.Choice(["spam", "ham"]))
@json_option
@with_settings
def judge(source: ConfigSource, mail_id: str, label: str, as_json: bool) -> None:
    """Teach the site a campaign's copies. Ham also releases the held ones, and undoes a recall."""
    from mailguard.services import campaigns as service

    done = service.judge(source.administrator(), mail_id, "spam" if label == "spam" else "ham")
    if as_json:
        print_json([done])
    else:
        click.echo("\n".join([*done.sentences, *(found.sentence(done.label) for found in done.overruled)]))
    if done.troubles:
        raise MailguardError("; ".join(done.troubles))


@campaigns.command()
@click.argument("mail_id", metavar="ID")
@click.option("--dry-run", is_flag=True, help="Only say what would be moved, and who has read it.")
@click.option("--undo", is_flag=True, help="Put back what was moved.")
@json_option
@with_settings
def recall(source: ConfigSource, mail_id: str, dry_run: bool, undo: bool, as_json: bool) -> None:
    """Move a campaign's delivered copies from the inboxes to Junk, and say who had read them.

    Mail that its owner has answered, flagged or filed stays. Nothing is deleted, and nothing is taught.
    """
    from mailguard.services import recall as service

    if dry_run and undo:
        raise click.UsageError("--dry-run does not go with --undo.")

    def show(copy: "RecalledCopy") -> None:
        if as_json:
            print_json([copy])
        else:
            cause = f": {copy.cause}" if copy.cause else ""
            click.echo(f"{copy.id}  {copy.user}  {service.RESULTS[copy.result]}{cause}")

    actor = source.administrator()
    done = (
        service.undo_recall(actor, mail_id, show) if undo else service.recall(actor, mail_id, dry_run, show)
    )
    click.echo(done.summary, err=as_json)
    if done.read_by and not undo:
        click.echo(f"Already read by: {', '.join(done.read_by)}", err=as_json)
    if done.has_failed:
        raise MailguardError("some copies were not dealt with; it is safe to run this again")


def _line(campaign: "CampaignSummary") -> str:
    from mailguard.services.campaigns import STANDINGS

    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in campaign.verdicts.items())
    parts = [
        campaign.id,
        f"{campaign.last.astimezone():%Y-%m-%d %H:%M}",
        STANDINGS[campaign.standing],
        f"copies: {campaign.size:,} ({verdicts})",
        f"recipients: {campaign.recipients:,}",
        f"reports: {len(campaign.spam_reports):,}",
        *[f"recalled: {campaign.recalled:,}"] * bool(campaign.recalled),
        campaign.example.subject,
    ]
    return "  ".join(parts)
