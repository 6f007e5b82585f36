"""`units`."""

from pathlib import Path

import click

from mailguard.cli.options import ConfigSource, with_settings


@click.command()
@with_settings
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace files that differ.")
def units(_settings: ConfigSource, folder: Path | None, force: bool) -> None:
    """Write the systemd units to DIR, or print them.

    They start this installation of mailguard. DIR is usually /etc/systemd/system.
    """
    from mailguard.server.daemon.units import is_hidden_from_service, unit_files, write_units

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
