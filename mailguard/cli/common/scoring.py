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
    from mailguard.pipeline.engine import Assessment
    from mailguard.verdict import Judgement


def _ip_address(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    if text is None:
        return ""
    from ipaddress import ip_address

    try:
        return str(ip_address(text.strip("[] ").removeprefix("::ffff:")))
    except ValueError:
        raise click.BadParameter("expected an IP address, such as 192.0.2.1") from None


client_option = click.option(
    "--client",
    callback=_ip_address,
    metavar="IP",
    help="Where the mail came from, for the allow and deny lists.",
)


def json_line(name: str, judgement: "Judgement") -> str:
    # Only the name needs escaping, and encoding a whole object takes several times as long.
    found = f'"verdict": "{judgement.verdict}", "score": {judgement.score}'
    category = f', "category": "{judgement.category}"' if judgement.category else ""
    return f'{{"source": {json.dumps(name)}, {found}{category}}}\n'


def assess(
    config: "Config", paths: tuple[str, ...], user: str, client: str
) -> Iterator[tuple[str, "Assessment"]]:
    from mailguard.pipeline.engine import Engine
    from mailguard.store.follower import catch_up
    from mailguard.verdict import Mail

    catch_up(config)
    names: deque[str] = deque()
    failures: list[MailguardError] = []

    def mails(mailboxes: Mailboxes) -> Iterator[Mail]:
        try:
            for message in mailboxes.read_all():
                names.append(message.source)
                yield Mail(message.raw, recipients=(user,) if user else (), client=client, id="")
        except MailguardError as error:
            # Raised below, once the messages already read have had their answers.
            failures.append(error)

    # Results that go to the terminal show the progress themselves.
    with Mailboxes(config, paths, "Checking", bar=not sys.stdout.isatty()) as mailboxes:
        for assessment in Engine(config).judge_all(mails(mailboxes)):
            yield names.popleft(), assessment
    if failures:
        raise failures[0]
