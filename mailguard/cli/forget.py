"""`forget`."""

import click

from mailguard.cli.common.learning import report_store
from mailguard.cli.common.mailboxes import PATH, Mailboxes
from mailguard.cli.options import ConfigSource, tenant_option, user_option, with_settings
from mailguard.core.addresses import readable


@click.command()
@click.argument("paths", nargs=-1, type=PATH, metavar="PATH...")
@user_option
@tenant_option
@click.option("--all", "everything", is_flag=True, help="With --user: erase all that is kept about them.")
@with_settings
def forget(source: ConfigSource, paths: tuple[str, ...], user: str, tenant: str, everything: bool) -> None:
    """Unlearn messages, as if they had never been taught."""
    from mailguard.services.actor import BadUserError, person_for
    from mailguard.services.erasure import erase_person
    from mailguard.services.lessons import forget_messages

    if everything == bool(paths) or (everything and not user):
        raise click.UsageError(
            "Give either PATH..., or --user ADDRESS --all. `tenants erase` erases a tenant."
        )
    actor = source.administrator(tenant)
    if everything:
        try:
            lessons, held, entries = erase_person(actor, user)
        except BadUserError as error:
            raise click.UsageError(str(error)) from None
        click.echo(f"Erased {lessons} lessons and sent Message-IDs of {readable(person_for(actor, user))}.")
        click.echo(f"Erased {entries} entries of the history, and their claim to {held} held messages.")
    else:
        with Mailboxes(actor.config, paths, "Reading") as mailboxes:
            forgotten, named = forget_messages(actor, mailboxes.read_all(), user)
        click.echo(f"Forgot {forgotten} of {named}; {named - forgotten} had not been learned.")
    report_store(actor.config, user, tenant)
