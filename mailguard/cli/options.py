"""The options that every command takes."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mailguard.core.addresses import parse_user

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.services.actor import Operator

Command = Callable[..., None]


@dataclass(frozen=True)
class ConfigSource:
    """Where settings come from. A daemon keeps it, to read them again on reload."""

    file: Path | None
    overrides: dict[str, object]

    def load(self) -> "Config":
        from mailguard.config import load_config

        return load_config(self.file, self.overrides)

    def administrator(self, tenant: str = "") -> "Operator":
        """Whoever runs a command can read the state, and so is the administrator, or acts as a tenant's."""
        from mailguard.services.actor import at_the_shell

        config = self.load()
        if tenant:
            config.tenancy.settings_of(tenant)
        return replace(at_the_shell(config), tenant=tenant)


def overrides_setting(flag: str, key: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option that takes the place of the config file's dotted `key`."""

    def remember(context: click.Context, _option: click.Parameter, value: object) -> None:
        if value is not None:
            context.meta.setdefault("overrides", {})[key] = value

    return click.option(flag, expose_value=False, callback=remember, **attributes)


def with_settings(command: Command) -> Command:
    """Add --config and --state-dir, and pass the command a ConfigSource as its first argument."""

    @click.option(
        "--config", "config_file", type=click.Path(path_type=Path), metavar="FILE", help="The config file."
    )
    @overrides_setting(
        "--state-dir", "state_dir", type=click.Path(), metavar="DIR", help="Where lessons are kept."
    )
    @functools.wraps(command)
    def run(config_file: Path | None, **options: object) -> None:
        logging.basicConfig(format="mailguard: %(message)s")
        command(ConfigSource(config_file, click.get_current_context().meta.get("overrides", {})), **options)

    return run


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
scorer_option = overrides_setting(
    "--scorer",
    "filter.scorer",
    metavar="NAME",
    help="corrected (the default), graham, fisher, multinomial, binary or bernoulli.",
)


def mail_address(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    try:
        return "" if text is None else parse_user(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


user_option = click.option(
    "--user", metavar="ADDRESS", callback=mail_address, help="Use this person's own lessons and settings."
)


def _some_name(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    """A script's empty variable must not stand for the whole site."""
    if text == "":
        raise click.BadParameter("expected a tenant's name")
    return text or ""


tenant_option = click.option(
    "--tenant", metavar="NAME", callback=_some_name, help="For this tenant's mail alone."
)


_ADDRESSES = (
    ("listen", "ADDR", "Listen for SMTP here."),
    ("lmtp", "ADDR", "Listen for LMTP here."),
    ("milter", "ADDR", "Listen as a milter here."),
    ("spamd", "ADDR", "Listen for spamc and Exim here."),
    ("http", "ADDR", "Serve the console, the API, health and metrics here."),
    ("relay", "ADDR", "The next hop; lmtp:ADDR for LMTP."),
    ("maildir", "DIR", "Deliver to a Maildir instead."),
)


def address_options(command: Command) -> Command:
    """Where the daemon listens and delivers, for the commands that must know."""
    for flag, metavar, text in reversed(_ADDRESSES):
        command = overrides_setting(f"--{flag}", f"server.{flag}", metavar=metavar, help=text)(command)
    return command
