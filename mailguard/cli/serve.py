"""`serve`."""

import logging

import click

from mailguard.cli.options import ConfigSource, address_options, overrides_setting, with_settings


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
    from mailguard.server.daemon.supervisor import Supervisor

    logging.getLogger("mailguard").setLevel(logging.INFO)
    Supervisor(settings.file, settings.overrides).run()
