"""What the pages and the API share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from io import BufferedReader, BytesIO
from itertools import islice
from typing import TypeVar, get_args

from flask import abort, current_app, g, request

from mailguard.config import Config
from mailguard.console.web.monitoring import DaemonStatus
from mailguard.core.verdict import Label
from mailguard.filter.engine import Engine
from mailguard.learning.mailboxes.formats import UnreadableError
from mailguard.learning.mailboxes.reader import Oversize, Reader, ignore
from mailguard.services.actor import Actor, BadUserError, person_for
from mailguard.services.history import Query

MOST_ROWS, MOST_DAYS = 1000, 3650
HISTORY_FILTERS = ("q", "sender", "recipient", "login", "since", "until", "verdict", "status", "disagree")
_Choice = TypeVar("_Choice", bound=str)


@dataclass(frozen=True)
class Context:
    config: Config
    engine: Engine
    daemon_status: Callable[[], DaemonStatus]


def context() -> Context:
    found: Context = current_app.extensions["mailguard"]
    return found


def config() -> Config:
    return context().config


def actor() -> Actor:
    """Who makes this request. Each application sets it once it has let them in."""
    found: Actor = g.actor
    return found


def too_large() -> str:
    return f"The message is larger than limits.message_bytes, {config().limits.message_bytes:,} bytes."


def message_from(sent: bytes, is_file: bool = False) -> bytes:
    """The one message in an upload, read as the commands read a file or else standard input."""
    limit = config().limits.message_bytes

    def refuse(_name: str, reason: str) -> None:
        if isinstance(reason, Oversize):
            abort(413, too_large())
        abort(400, f"That cannot be read: {reason}.")

    try:
        messages = list(
            islice(
                Reader(refuse, ignore, limit).stream(
                    "upload" if is_file else "-", BufferedReader(BytesIO(sent))
                ),
                2,
            )
        )
    except UnreadableError as error:
        abort(400, f"That cannot be read: {error}.")
    if len(messages) != 1:
        abort(400, "That is a mailbox. Send one message at a time." if messages else "The message is empty.")
    return messages[0].raw


def person_from(address: str) -> str:
    """Empty for the site."""
    try:
        return person_for(actor(), address)
    except BadUserError:
        abort(400, "user must be a mail address.")


def label_from(text: str | None) -> Label:
    if text not in get_args(Label):
        abort(400, "label must be spam or ham.")
    return "spam" if text == "spam" else "ham"


def choice_from(name: str, choices: Sequence[_Choice]) -> _Choice:
    if (text := request.args.get(name)) not in choices:
        abort(400, f"{name} must be one of: {', '.join(choices)}.")
    return choices[choices.index(text)]


def number_from(name: str, default: int, most: int) -> int:
    text = request.args.get(name, str(default))
    if not (text.isascii() and text.isdecimal() and len(text) < 9 and 0 < int(text) <= most):
        abort(400, f"{name} must be from 1 to {most}.")
    return int(text)


def flag_from(name: str) -> bool:
    if (text := request.args.get(name, "")) not in ("", "true", "false"):
        abort(400, f"{name} must be true or false.")
    return text == "true"


def row_limit() -> int:
    return number_from("limit", 50, MOST_ROWS)


def history_query() -> Query:
    given = {name: request.args.get(name, "") for name in (*HISTORY_FILTERS, "before", "after")}
    return Query(
        given["q"],
        given["verdict"],
        given["status"],
        since=_midnight("since"),
        until=_midnight("until", days_later=1),
        sender=given["sender"],
        recipient=given["recipient"],
        login=given["login"],
        before=given["before"],
        after=given["after"],
        limit=row_limit(),
        disagree=flag_from("disagree"),
    )


def _midnight(name: str, days_later: int = 0) -> float:
    """In the server's time zone. 0 if no day is given."""
    if not (text := request.args.get(name, "")):
        return 0
    try:
        # A date field takes any year. No mail is dated outside these.
        day = min(max(date.fromisoformat(text), date(2000, 1, 1)), date(3000, 1, 1))
    except ValueError:
        abort(400, f"{name} must be a date, such as 2027-01-31.")
    return datetime.combine(day + timedelta(days_later), time()).timestamp()
