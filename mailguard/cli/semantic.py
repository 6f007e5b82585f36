"""`semantic` and its subcommands."""

from pathlib import Path

import click

from mailguard.cli.options import ConfigSource, with_settings


@click.group()
def semantic() -> None:
    """Set up the second opinion by meaning."""


@semantic.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@with_settings
def fetch(source: ConfigSource, folder: Path) -> None:
    """Download the default embedding model, which suits English mail, and check its digest."""
    import json

    from mailguard.scoring.semantic import fetching

    verb = "Fetched" if fetching.fetch(folder) else "Already had"
    click.echo(f"{verb} {fetching.REPOSITORY} in {folder}, and checked its SHA-256 digests.")
    click.echo("To use it, add this to the config file, and run `retrain` or teach your mail again:\n")
    click.echo(f"semantic: {{model: {json.dumps(str(folder.absolute()), ensure_ascii=False)}}}")
