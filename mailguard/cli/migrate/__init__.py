"""`migrate`."""

from pathlib import Path

import click

from mailguard.cli.options import ConfigSource, with_settings
from mailguard.core.errors import MailguardError


@click.group()
def migrate() -> None:
    """Take over another filter's settings."""


@migrate.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option("--apply", is_flag=True, help="Add the entries and keys. Without it, they are only shown.")
@with_settings
def rspamd(source: ConfigSource, folder: Path, apply: bool) -> None:
    """Bring across rspamd's allow and deny maps, DKIM keys and DNS lists, and list what stays behind.

    FOLDER is usually /etc/rspamd. Its files are only read, and no remote map is fetched.
    """
    from mailguard.cli.migrate.plan import carry_out, make_plan, plan_lines

    actor = source.administrator()
    plan = make_plan(actor, folder)
    click.echo("\n".join(plan_lines(plan, actor.config)))
    if not apply:
        click.echo("Nothing was changed. Run it again with --apply to add the entries and keys.")
    elif problems := carry_out(actor, plan, click.echo):
        raise MailguardError("\n  ".join(["not added:", *problems]))
