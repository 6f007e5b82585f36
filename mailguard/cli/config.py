"""`mailguard config`: check, show and document the settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.cli.options import ConfigSource, with_settings

if TYPE_CHECKING:
    from mailguard.config import Config


@click.group()
def config() -> None:
    """Check, show or start a config file."""


@config.command()
@click.argument("named", required=False, type=click.Path(path_type=Path), metavar="[FILE]")
@with_settings
def check(settings: ConfigSource, named: Path | None) -> None:
    """Say whether FILE, or else the config file in force, is valid."""
    from mailguard.config.folder import config_files
    from mailguard.config.loader import find_config_file
    from mailguard.languages.checking import check_languages

    settings = ConfigSource(named or settings.file, settings.overrides)
    check_languages(loaded := settings.load())
    if main := find_config_file(settings.file):
        click.echo("\n".join(f"{file} is valid." for file in config_files(main)))
    else:
        click.echo("There is no config file, so the built-in defaults apply.")
    for limit in _limits_of_signing(loaded) if loaded.signing.domains else ():
        click.echo(f"Note: {limit}.")


def _limits_of_signing(loaded: "Config") -> Iterator[str]:
    server, signing = loaded.server, loaded.signing
    if server.lmtp:
        yield "server.lmtp cannot sign or seal mail, since it sees only what is being delivered"
    if server.spamd:
        yield "server.spamd cannot sign or seal mail, since its client makes the changes"
    if not (server.milter or server.listen) and (server.lmtp or server.spamd):
        yield "no listener can sign your users' mail. Set server.milter, and see `mailguard setup postfix`"
    elif not server.milter:
        yield (
            "server.listen cannot sign a login's mail unless Postfix sends it there and names the login, as "
            "after the queue. Before the queue, set server.milter too, and see `mailguard setup postfix`"
        )
    if len(signing.domains) > 1 and not signing.logins:
        yield "a login without a domain is signed for only if an alias, a tenant or signing.logins names it"


@config.command()
@with_settings
def show(settings: ConfigSource) -> None:
    """Print every setting in force, defaults included."""
    import yaml

    from mailguard.config.loader import find_config_file
    from mailguard.config.reference import plain

    text = yaml.safe_dump(plain(settings.load()), sort_keys=False, allow_unicode=True)
    click.echo(f"# Config file: {find_config_file(settings.file) or 'none'}\n{text}", nl=False)


@config.command()
@with_settings
def example(_settings: ConfigSource) -> None:
    """Print a short commented config file to start from."""
    from mailguard.core.installation import data_path

    click.echo((data_path("config") / "mailguard.yaml").read_bytes(), nl=False)


@config.command()
@with_settings
def reference(_settings: ConfigSource) -> None:
    """Print every key, with its default and meaning, as Markdown."""
    from mailguard.config import Config
    from mailguard.config.reference import reference_page

    click.echo(reference_page(Config), nl=False)
