"""`doctor`."""

import contextlib
import json
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from mailguard.cli.doctor.finding import Finding
from mailguard.cli.options import ConfigSource, address_options, json_option, mail_address, with_settings
from mailguard.config.endpoint import Endpoint
from mailguard.core.safetext import printable


def _door(_context: click.Context, _option: click.Parameter, text: str) -> Endpoint:
    with contextlib.suppress(ValueError):
        if not (door := Endpoint(text)).path:
            return door
    raise click.BadParameter("expected host:port or [v6]:port")


def _show(finding: Finding) -> None:
    click.echo(f"{'PROBLEM' if finding.remedy else 'ok':8}{finding.topic}: {printable(finding.fact)}")
    if finding.remedy:
        click.echo(f"{'':8}To mend: {printable(finding.remedy)}")
    if finding.record:
        click.echo(f"{'':8}{printable(finding.record, len(finding.record))}")


@click.command()
@with_settings
@click.option(
    "--follow",
    metavar="ADDRESS",
    callback=mail_address,
    help="Send this person a test message and a test spam, and follow them to the mailbox.",
)
@click.option(
    "--door",
    metavar="ADDR",
    default="127.0.0.1:25",
    show_default=True,
    callback=_door,
    help="Where the mail server takes mail from outside.",
)
@click.option(
    "--mailbox",
    metavar="DIR",
    type=click.Path(path_type=Path, readable=False),
    help="That person's Maildir. Unset, their account among the sources.",
)
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.IntRange(1, 3600),
    default=30,
    show_default=True,
    help="How long each message may take.",
)
@json_option
@address_options
def doctor(
    settings: ConfigSource, follow: str, door: Endpoint, mailbox: Path | None, wait: int, as_json: bool
) -> None:
    """Check the installation, and say how to mend each problem.

    It looks at the config, permissions, the store, the amount of training, the history, the quarantine,
    digests, the second opinion, the listeners, the next hop, Postfix's settings, the resolver, the DNS lists,
    your domains' SPF, DKIM and DMARC records, the sources, clamd and the opening of attachments.
    It sends mail only with --follow. The exit status is 1 if there is a problem.
    """
    from mailguard.cli.doctor.examination import examine
    from mailguard.cli.doctor.journey import Journey
    from mailguard.config.loader import find_config_file

    source_of = click.get_current_context().get_parameter_source
    if not follow and any(source_of(name) != ParameterSource.DEFAULT for name in ("door", "mailbox", "wait")):
        raise click.UsageError("--door, --mailbox and --wait go with --follow ADDRESS")
    journey = Journey(follow, door, mailbox, wait) if follow else None
    problems = 0
    for finding in examine(settings.load, find_config_file(settings.file), journey):
        problems += bool(finding.remedy)
        if as_json:
            click.echo(json.dumps({"ok": not finding.remedy, **finding._asdict()}))
        else:
            _show(finding)
    if problems:
        sys.exit(f"mailguard: {problems} problem{'s' * (problems > 1)} found")
