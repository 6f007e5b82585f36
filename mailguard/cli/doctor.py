"""`doctor`."""

import sys

import click

from mailguard.cli.options import ConfigSource, address_options, with_settings
from mailguard.plumbing.safetext import printable


@click.command()
@with_settings
@address_options
def doctor(settings: ConfigSource) -> None:
    """Check the installation, and say how to mend each problem.

    It looks at the config, permissions, the store, the amount of training, the listeners, the next hop,
    the resolver and the DNS lists. It sends no mail. The exit status is 1 if there is a problem.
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
