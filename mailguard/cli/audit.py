"""`audit`."""

import time

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.safetext import printable


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--actor", default="", metavar="NAME", help="Only what this operator or user did.")
@click.option("--action", default="", help="Only this, such as read, release, delete, learn or sign-in.")
@click.option("--id", "mail_id", default="", metavar="ID", help="Only what was done to this message.")
@click.option("--tenant", default="", metavar="NAME", help="Only this tenant's part.")
@click.option("--days", type=click.FloatRange(0, 1e5), metavar="N", help="Only the last N days.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N.")
@json_option
@with_settings
def audit(
    source: ConfigSource,
    words: tuple[str, ...],
    actor: str,
    action: str,
    mail_id: str,
    tenant: str,
    days: float | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Show who did what, to which message or entry, and when.

    Lists, newest first, the entries that have all the WORDS in their names, addresses or message's id.
    """
    from mailguard.services.audit import AuditQuery, search

    since = 0 if days is None else time.time() - days * 86400
    query = AuditQuery(" ".join(words), actor, action, mail_id, tenant, since, limit=limit or 10**9)
    entries = search(source.administrator(), query)
    if as_json:
        print_json(entries)
        return
    if not entries:
        click.echo("No entry matches.", err=True)
    for entry in entries:
        who, where = f"{entry.actor} ({entry.via})", entry.tenant and f"[{entry.tenant}]"
        line = "  ".join(filter(None, [who, entry.action, entry.message, entry.particulars, where]))
        click.echo(f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}  {printable(line)}")
