"""`console`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.cli.options import ConfigSource, overrides_setting, with_settings
from mailguard.core.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.config import Config


@click.command()
@overrides_setting("--http", "server.http", metavar="ADDR", help="Where the console listens.")
@click.option("--secret", "show_secret", is_flag=True, help="Print the secret itself, for the API.")
@click.option("--renew", is_flag=True, help="Replace the secret first, which ends every session and link.")
@with_settings
def console(source: ConfigSource, show_secret: bool, renew: bool) -> None:
    """Print a link that signs you in to the web console. It works once, within an hour."""
    from mailguard.console.web.secret import FILE_NAME, link_token, read_secret
    from mailguard.services.audit import record

    config = (actor := source.administrator()).config
    if not config.console.shared_secret:
        raise MailguardError("console.shared_secret is off; use `mailguard operators link ADDRESS`")
    if not os.path.exists(config.state_dir / FILE_NAME):
        # Only the daemon makes the first secret. One made here, in the wrong folder, would open nothing.
        raise _no_console(config.state_dir)
    url = "" if show_secret else console_url(source, config)
    secret = read_secret(config.state_dir, renew)
    record(actor, "new-secret" if renew else "show-secret" if show_secret else "link", "secret")
    click.echo(secret if show_secret else f"{url}/sign-in?token={link_token(secret)}")


def console_url(source: ConfigSource, config: "Config") -> str:
    from mailguard.cli.setup.recipe import from_this_host
    from mailguard.config.endpoint import Endpoint
    from mailguard.server.daemon.runfile import read_run_file

    if config.console.url:
        return config.console.url.rstrip("/")
    listener, run_file = config.server.http, read_run_file(config)
    if run_file and run_file.http and "server.http" not in source.overrides:
        listener = Endpoint(run_file.http)
    if not listener:
        raise _no_console(config.state_dir)
    if listener.path:
        raise MailguardError(f"a browser cannot reach {listener}: set console.url to your proxy's address")
    return f"http://{from_this_host(listener)}"


def _no_console(state_dir: Path) -> MailguardError:
    return MailguardError(
        f"no console is known for {state_dir}: start one with `mailguard serve --http ADDR`, "
        "and run this as root or as the daemon's user"
    )
