"""`mailguard demo`."""

import click

from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@click.option("--spam", multiple=True, type=click.Path(), metavar="PATH", help="Your own spam to learn from.")
@click.option("--ham", multiple=True, type=click.Path(), metavar="PATH", help="Your own wanted mail.")
@click.option("--keep", is_flag=True, help="Then stay up, with the web console filled, until Ctrl-C.")
@with_settings
def demo(_settings: ConfigSource, spam: tuple[str, ...], ham: tuple[str, ...], keep: bool) -> None:
    """See the whole product work, in a scratch folder.

    Has a private daemon catch a forgery, trains it, sends it unseen mail over SMTP and shows what becomes
    of each message. With --spam and --ham it uses a copy of your own mail, up to 2,000 messages of each.
    No mail or DNS query leaves this machine, and your config and state directory are not used.
    """
    import signal
    import tempfile
    from pathlib import Path

    from mailguard.cli.demo import tour
    from mailguard.cli.demo.senders import Bank, serving_dns
    from mailguard.cli.demo.site import HOST, Site

    if bool(spam) != bool(ham):
        raise click.UsageError("give both --spam and --ham, or neither")
    # The daemon and the copy of the reader's mail must go however the demo is ended.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    bank = Bank()
    with (
        tempfile.TemporaryDirectory(prefix="mailguard-demo-") as folder,
        serving_dns(HOST, bank.records) as dns,
    ):
        tour.run(Site(Path(folder), dns), bank, spam, ham, keep)
    click.echo("\nThe daemon is stopped and the scratch folder is removed.")
    if not keep:
        click.echo("See the web console: mailguard demo --keep")
    if not spam:
        click.echo("Try it on your own mail: mailguard demo --spam PATH --ham PATH")
