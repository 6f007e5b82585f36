"""`tenants` and its subcommands."""

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.addresses import readable


@click.group()
def tenants() -> None:
    """The groups of domains that the config keeps apart."""


@tenants.command("list")
@json_option
@with_settings
def list_tenants(source: ConfigSource, as_json: bool) -> None:
    """List the tenants and their domains."""
    rows = {name: [domain.name for domain in own.domains] for name, own in source.load().tenants.items()}
    if as_json:
        print_json({"name": name, "domains": domains} for name, domains in rows.items())
    elif not rows:
        click.echo("The config has no tenants.", err=True)
    else:
        for name, domains in rows.items():
            click.echo(f"{name}  {' '.join(map(readable, domains))}")


@tenants.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@with_settings
def erase(source: ConfigSource, name: str, yes: bool) -> None:
    """Erase all that is kept about a tenant.

    Stop taking its mail first, and take it out of the config afterwards.
    """
    from mailguard.services.erasure import erase_tenant

    actor = source.administrator()
    domains = ", ".join([readable(domain.name) for domain in actor.config.tenancy.settings_of(name).domains])
    if not yes:
        click.confirm(
            f"Erase the lessons, history, held mail, operators and keys of {domains}?", abort=True, err=True
        )
    erased = erase_tenant(actor, name)
    click.echo(
        f"Erased {name}: {erased.lessons} lessons and sent Message-IDs, "
        f"{erased.entries} entries of the history, its claim to {erased.held} held messages, "
        f"{erased.operators} operators and {erased.keys} DKIM keys."
    )
    click.echo("Now take it out of the config, with its sources and aliases.")
