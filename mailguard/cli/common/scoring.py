"""What `check`, `explain` and `verify` share."""

import json
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import Mailboxes
from mailguard.cli.options import Command
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.core.verdict import Decision
    from mailguard.filter.checks.check import Mail
    from mailguard.filter.engine import Engine, FilterResult


def _ip_address(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    if text is None:
        return ""
    from mailguard.core.addresses import parse_ip

    try:
        return str(parse_ip(text))
    except ValueError:
        raise click.BadParameter("expected an IP address, such as 192.0.2.1") from None


def _sender(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    return text and text.strip().removeprefix("<").removesuffix(">")


def envelope_options(command: Command) -> Command:
    """What a mail server would have said of the message."""
    options = (
        click.option("--client", callback=_ip_address, metavar="IP", help="The host that it came from."),
        click.option("--helo", default="", metavar="NAME", help="The name that the client gave."),
        click.option(
            "--sender", callback=_sender, metavar="ADDRESS", help="MAIL FROM; '' for the null sender."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


network_option = click.option(
    "--network", is_flag=True, help="Ask the DNS as the daemon would: SPF, DKIM, DMARC, ARC and lists."
)


def json_line(name: str, decision: "Decision") -> str:
    # Only the name needs escaping, and encoding a whole object takes several times as long.
    found = f'"verdict": "{decision.verdict}", "score": {decision.score}'
    category = f', "category": "{decision.category}"' if decision.category else ""
    return f'{{"source": {json.dumps(name)}, {found}{category}}}\n'


def judge_paths(
    config: "Config",
    paths: tuple[str, ...],
    user: str,
    network: bool,
    client: str,
    helo: str,
    sender: str | None,
    tenant: str = "",
) -> Iterator[tuple[str, "FilterResult"]]:
    from mailguard.core.envelope import Envelope
    from mailguard.filter.checks.check import Mail
    from mailguard.filter.engine import Engine
    from mailguard.learning.training.jobs import mend_if_due
    from mailguard.store.follower import catch_up

    if network and client and sender is None:
        click.echo(
            "mailguard: with no --sender, SPF is skipped unless your server noted the sender", err=True
        )
    if tenant:
        # An address that is nobody's, so that no person's own lessons count.
        domain = config.tenancy.settings_of(tenant).domains[0].name
        if config.tenancy.of(user := user or f"@{domain}") != tenant:
            raise click.UsageError(f"{user} is not in the tenant {tenant}.")
    catch_up(config)
    mend_if_due(config)
    envelope = Envelope(client=client, helo=helo, sender=sender, recipients=(user,) if user else (), id="")
    names: deque[str] = deque()
    failures: list[MailguardError] = []

    def mails(mailboxes: Mailboxes) -> Iterator[Mail]:
        try:
            for message in mailboxes.read_all():
                names.append(message.source)
                yield Mail(envelope, message.raw)
        except MailguardError as error:
            # Raised below, once the messages already read have had their answers.
            failures.append(error)

    # Results that go to the terminal show the progress themselves.
    with Mailboxes(config, paths, "Checking", bar=not sys.stdout.isatty()) as mailboxes:
        engine, stream = Engine(config), mails(mailboxes)
        for result in engine.judge_all(_with_network(engine, stream) if network else stream):
            name = names.popleft()
            if failed := [found.check for found in result.checks if found.outcome == "error"]:
                click.echo(printable(f"mailguard: {name} is judged without: {', '.join(failed)}"), err=True)
            yield name, result
    if failures:
        raise failures[0]


def _with_network(engine: "Engine", mails: Iterator["Mail"]) -> Iterator["Mail"]:
    from mailguard.core.batches import in_batches
    from mailguard.filter.network_checks import check_now

    for batch in in_batches(mails, lambda mail: len(mail.raw)):
        check_now(engine, batch)
        yield from batch
