"""What `check` and `explain` share."""

import json
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import Mailboxes
from mailguard.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.pipeline.engine import FilterResult
    from mailguard.verdict import Decision


def _ip_address(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    if text is None:
        return ""
    from mailguard.addresses import parse_ip

    try:
        return str(parse_ip(text))
    except ValueError:
        raise click.BadParameter("expected an IP address, such as 192.0.2.1") from None


client_option = click.option(
    "--client",
    callback=_ip_address,
    metavar="IP",
    help="Where the mail came from, for the allow and deny lists.",
)


def json_line(name: str, decision: "Decision") -> str:
    # Only the name needs escaping, and encoding a whole object takes several times as long.
    found = f'"verdict": "{decision.verdict}", "score": {decision.score}'
    category = f', "category": "{decision.category}"' if decision.category else ""
    return f'{{"source": {json.dumps(name)}, {found}{category}}}\n'


def judge_paths(
    config: "Config", paths: tuple[str, ...], user: str, client: str
) -> Iterator[tuple[str, "FilterResult"]]:
    from mailguard.checks.check import Mail
    from mailguard.envelope import Envelope
    from mailguard.pipeline.engine import Engine
    from mailguard.store.follower import catch_up

    catch_up(config)
    envelope = Envelope(client=client, recipients=(user,) if user else (), id="")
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
        for result in Engine(config).judge_all(mails(mailboxes)):
            yield names.popleft(), result
    if failures:
        raise failures[0]
