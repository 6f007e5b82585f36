"""`setup` and `doctor`: getting mailguard wired in, and finding out why it is not."""

import sys

import click

from mailguard.cli.options import ConfigSource, with_settings
from mailguard.cli.serve import address_options
from mailguard.plumbing.safetext import printable


@click.group()
def setup() -> None:
    """Print the lines that attach mailguard to a mail server.

    They fit the current config, or the options that `serve` is given. No file is changed.
    """


@setup.command()
@with_settings
@click.option(
    "--mode",
    type=click.Choice(["milter", "before-queue", "after-queue", "lmtp"]),
    help="Unset, what the configured listeners suggest, or else milter.",
)
@address_options
def postfix(settings: ConfigSource, mode: str | None) -> None:
    """Lines for main.cf and master.cf."""
    from mailguard.admin.setup import postfix as recipes

    config = settings.load()
    recipe = {
        "milter": recipes.milter,
        "before-queue": recipes.before_queue,
        "after-queue": recipes.after_queue,
        "lmtp": recipes.lmtp,
    }[mode or recipes.usual_mode(config.server)]
    click.echo(recipe(config), nl=False)


@setup.command()
@with_settings
@click.option("--mode", type=click.Choice(["spamd"]), expose_value=False, help="Exim has this one.")
@address_options
def exim(settings: ConfigSource) -> None:
    """Lines for Exim's main configuration and DATA ACL."""
    from mailguard.admin.setup.exim import acl

    click.echo(acl(settings.load()), nl=False)


@setup.command()
@with_settings
@click.option(
    "--mode",
    type=click.Choice(["sieve", "learn"]),
    default="sieve",
    help="sieve (the default) files spam into Junk; learn teaches what users move in and out of it.",
)
@address_options
def dovecot(settings: ConfigSource, mode: str) -> None:
    """Dovecot's settings and Sieve rules."""
    from mailguard.admin.setup.dovecot import learn, sieve

    click.echo((learn if mode == "learn" else sieve)(settings.load()), nl=False)


@click.command()
@with_settings
@address_options
def doctor(settings: ConfigSource) -> None:
    """Check the installation, and say how to mend each problem.

    It looks at the config, permissions, the store, the amount of training, the listeners and the next hop.
    It sends no mail. The exit status is 1 if there is a problem.
    """
    from mailguard.admin.doctor import examine
    from mailguard.config.loader import find_config_file

    problems = 0
    for finding in examine(settings.load, find_config_file(settings.file)):
        click.echo(f"{'PROBLEM' if finding.remedy else 'ok':8}{finding.topic}: {printable(finding.fact)}")
        if finding.remedy:
            problems += 1
            click.echo(f"{'':8}To mend: {printable(finding.remedy)}")
    if problems:
        sys.exit(f"mailguard: {problems} problem{'s' * (problems > 1)} found")
