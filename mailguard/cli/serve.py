"""Running the daemon, by hand or under systemd."""

import logging
from pathlib import Path

import click

from mailguard.cli.options import Command, ConfigSource, overrides_setting, with_settings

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


@click.command()
@with_settings
@address_options
@overrides_setting(
    "--reject-above", "filter.reject_above", type=float, metavar="SCORE", help="Reject from this score up."
)
@overrides_setting(
    "--quarantine-above",
    "filter.quarantine_above",
    type=float,
    metavar="SCORE",
    help="Hold from this score up.",
)
@overrides_setting("--log-format", "log.format", metavar="text|json", help="How to write the log.")
@overrides_setting("--workers", "server.workers", type=int, metavar="N", help="How many processes to run.")
def serve(settings: ConfigSource) -> None:
    """Run the daemon: score mail and pass it on.

    An ADDR is host:port, [v6]:port or unix:PATH. With no listener named, it takes SMTP on 127.0.0.1:10025.
    The default next hop is 127.0.0.1:10026. SIGHUP reloads the config; SIGTERM finishes the mail under way
    and stops.
    """
    from mailguard.daemon.supervisor import Supervisor

    logging.getLogger("mailguard").setLevel(logging.INFO)
    Supervisor(settings.load).run()


@click.command()
@with_settings
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace files that differ.")
def units(_settings: ConfigSource, folder: Path | None, force: bool) -> None:
    """Write the systemd units to DIR, or print them.

    They start this installation of mailguard. DIR is usually /etc/systemd/system.
    """
    from mailguard.daemon.units import is_hidden_from_service, unit_files, write_units

    if folder is None:
        click.echo("\n".join(f"# ---- {name}\n{text}" for name, text in unit_files().items()), nl=False)
    else:
        for path in write_units(folder, force):
            click.echo(path)
        click.echo(
            f"To start:\n  systemd-sysusers {folder.absolute() / 'mailguard.sysusers'}\n"
            "  systemctl daemon-reload\n  systemctl enable --now mailguard.service mailguard-retrain.timer",
            err=True,
        )
    if is_hidden_from_service():
        click.echo(
            "mailguard: this installation is in a home or temporary folder, which the service cannot see. "
            "Install it under /opt or /usr/local, and write the units from there.",
            err=True,
        )
