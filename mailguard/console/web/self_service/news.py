"""What a page says after a click: what was done, and what will happen to the next such message."""

from typing import Any, NamedTuple

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import actor, context
from mailguard.services import outlook
from mailguard.services.senders import listed_entries


class News(NamedTuple):
    done: str
    ids: list[str]
    """The messages that it was done to."""
    failed: int
    sender: str
    listed: str
    """What the user's list now says of `sender`."""
    is_wanted: bool
    """The user showed that they want such mail."""
    outlooks: list[outlook.Outlook]


def back(endpoint: str, done: str, **facts: Any) -> ResponseReturnValue:
    """To the list that the user came from. With no cookie, its address carries the news."""
    place: dict[str, Any] = {name: request.args.get(name) or None for name in ("page", "q")}
    return redirect(url_for(endpoint, done=done, **facts, **place), 303)


def news() -> News:
    """The decision is replayed when the page is shown, so an old tab tells no old tale once reloaded."""
    asked, engine = request.args, context().engine
    done, ids, sender = asked.get("done", ""), asked.getlist("id"), asked.get("sender", "")
    entry = next((own for own in listed_entries(actor()) if own.sender == sender), None) if sender else None
    outlooks = []
    if len(ids) == 1 and (entry or done in ("release", "taught")):
        outlooks = outlook.of_message(actor(), engine, ids[0])
    if entry and not outlooks:
        outlooks = outlook.of_entry(actor(), engine, entry)
    listed = entry.action if entry else ""
    return News(done, ids, asked.get("failed", 0, int), sender, listed, listed != "block", outlooks)
