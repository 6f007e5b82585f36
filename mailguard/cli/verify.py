"""`verify`."""

import json
from itertools import islice
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import PATH, Mailboxes
from mailguard.cli.common.scoring import envelope_options
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.cli.common.verification import Verification


@click.command()
@click.argument("path", type=PATH)
@envelope_options
@json_option
@with_settings
def verify(
    source: ConfigSource, path: str, client: str, helo: str, sender: str | None, as_json: bool
) -> None:
    """Check who sent one message, and show the working: SPF, DKIM, DMARC, ARC and your DNS lists.

    This asks the DNS. Without --client, the client is read from the Received lines that your own hosts
    wrote. The exit status is 0 whatever the results.
    """
    from mailguard.cli.common import verification

    config = source.load()
    with Mailboxes(config, (path,), "Reading", bar=False) as mailboxes:
        messages = list(islice(mailboxes.read_all(), 2))
    if len(messages) != 1:
        raise MailguardError(
            f"{path}: verify takes one message, and this has {'more' if messages else 'none'}"
        )
    found = verification.verify(config, messages[0].raw, client, helo, sender)
    words = {method: found.word(method) for method in verification.METHODS}
    if as_json:
        click.echo(json.dumps(words | _working(found)))
    else:
        click.echo(" ".join(f"{method}={word}" for method, word in words.items()))
        _print_working(found)


def _working(found: "Verification") -> dict[str, object]:
    return {
        "client": str(found.origin.ip) if found.origin.ip else None,
        "helo": found.origin.helo,
        "sender": found.origin.sender,
        "notes": found.notes,
        "checks": [
            {
                "check": result.check,
                "outcome": result.outcome,
                "domain": result.domain,
                "sentence": result.sentence,
            }
            for result in found.results
        ],
        "lookups": [step._asdict() for step in found.lookups],
    }


def _print_working(found: "Verification") -> None:
    origin = found.origin
    facts = {
        "client": str(origin.ip or "not known"),
        "helo": origin.helo or "not known",
        "sender": "not known" if origin.sender is None else f"<{origin.sender}>",
        "from": ", ".join(found.authors) or "no address",
    }
    click.echo("\nMessage")
    for line in (*(f"{name:11} {value}" for name, value in facts.items()), *found.notes):
        click.echo(f"  {printable(line, 1000)}")
    click.echo("\nLook-ups")
    for step in list(map(str, found.lookups)) or ["none"]:
        click.echo(f"  {step}")
    click.echo("\nResults")
    for result in found.results:
        about = f" for {result.domain}" if result.domain else ""
        effect = f" That counts as spam (rule {result.rule})." if result.effect == "suspect" else ""
        click.echo(printable(f"  {result.check:11} {result.outcome}{about}: {result.sentence}{effect}", 2000))
