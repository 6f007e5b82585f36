"""`setup` and its subcommands."""

import click

from mailguard.cli.options import ConfigSource, address_options, with_settings


@click.group()
def setup() -> None:
    """Print the lines that attach mailguard to a mail server, or to DNS lists.

    They fit the current config, or the options that `serve` is given. No file is changed.
    """


@setup.command("postfix")
@with_settings
@click.option(
    "--mode",
    type=click.Choice(["milter", "before-queue", "after-queue", "lmtp"]),
    help="Unset, what the configured listeners suggest, or else milter.",
)
@address_options
def set_up_postfix(settings: ConfigSource, mode: str | None) -> None:
    """Lines for main.cf and master.cf."""
    from mailguard.cli.setup import postfix as recipes

    config = settings.load()
    recipe = {
        "milter": recipes.milter,
        "before-queue": recipes.before_queue,
        "after-queue": recipes.after_queue,
        "lmtp": recipes.lmtp,
    }[mode or recipes.usual_mode(config.server)]
    click.echo(recipe(config), nl=False)


@setup.command("exim")
@with_settings
@click.option("--mode", type=click.Choice(["spamd"]), expose_value=False, help="Exim has this one.")
@address_options
def set_up_exim(settings: ConfigSource) -> None:
    """Lines for Exim's main configuration and DATA ACL."""
    from mailguard.cli.setup.exim import acl

    click.echo(acl(settings.load()), nl=False)


@setup.command("dovecot")
@with_settings
@click.option(
    "--mode",
    type=click.Choice(["sieve", "learn", "recall", "recall-imap"]),
    default="sieve",
    help="sieve (the default) files spam into Junk; learn teaches what users move in and out of it; "
    "recall lets `campaigns recall` in through doveadm, and recall-imap with a master login.",
)
@click.option("--dovecot-version", type=click.Choice(["2.3", "2.4"]), help="Unset, the one installed here.")
@click.option(
    "--prefix",
    metavar="TEXT",
    help="The prefix of the inbox's namespace, such as `INBOX.`. Unset, what doveconf says.",
)
@address_options
def set_up_dovecot(
    settings: ConfigSource, mode: str, dovecot_version: str | None, prefix: str | None
) -> None:
    """Dovecot's settings and Sieve rules."""
    from mailguard.cli.setup.dovecot import learn, recall, sieve

    config = settings.load()
    if mode == "sieve":
        text = sieve(dovecot_version, prefix)
    elif mode == "learn":
        text = learn(config, dovecot_version)
    else:
        text = recall(config, dovecot_version, by_imap=mode == "recall-imap" or bool(config.recall.imap))
    click.echo(text, nl=False)


@setup.command("lists")
@with_settings
def set_up_lists(settings: ConfigSource) -> None:
    """How to choose DNS lists, and the lines that turn them on."""
    from mailguard.cli.setup.lists import choosing

    click.echo(choosing(settings.load()), nl=False)
