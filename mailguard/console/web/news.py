"""What a click has really changed, told on the page that follows it."""

from collections.abc import Iterable

from flask import flash, url_for
from markupsafe import Markup

from mailguard.console.web.context import actor, context
from mailguard.console.web.jobs import jobs
from mailguard.core.verdict import Label
from mailguard.services import outlook
from mailguard.services.actor import Operator
from mailguard.services.outlook import Outlook
from mailguard.store.list_entries import ListEntry

MOST_REPLAYED, _MOST_TOLD = 10, 3
_INTERRUPTED = {
    "release": "your releasing of mail. What it had not reached is still held.",
    "delete": "your deleting of mail. What it had not reached is still held.",
    "campaign": "your work on a campaign. Press its button again to finish.",
}


def foretell(mail_ids: Iterable[str], wanted: Label, user: str = "") -> None:
    """After these messages were taught or released as `wanted`."""
    some = list(mail_ids)[:MOST_REPLAYED]
    tell([found for id in some for found in outlook.of_message(actor(), context().engine, id, user)], wanted)


def tell(outlooks: list[Outlook], wanted: Label) -> None:
    """Recipients are named only where the news is not the same for all."""
    is_mixed = len({found.meets(wanted) for found in outlooks}) > 1
    notices = {
        Markup("{} {}").format(found.sentence(wanted, is_mixed), _remedy(found, wanted)): "bad"
        for found in outlooks
        if not found.meets(wanted)
    } or {Markup.escape(found.sentence(wanted)): "good" for found in outlooks}
    for notice, tone in list(notices.items())[:_MOST_TOLD]:
        flash(notice, tone)


def tell_of_entry(entry: ListEntry) -> None:
    outlooks = outlook.of_entry(actor(), context().engine, entry)
    if unproven := [found for found in outlooks if found.is_unproven and found.meets(entry.label)]:
        flash(unproven[0].sentence(entry.label), "bad")
    else:
        tell(outlooks, entry.label)


def tell_of_interruptions() -> None:
    for kind in sorted(jobs.take_interrupted(actor()) & _INTERRUPTED.keys()):
        flash(f"A restart of mailguard stopped {_INTERRUPTED[kind]}", "bad")


def _remedy(found: Outlook, wanted: Label) -> str:
    """A link to where it can be changed, or else whom to ask."""
    who = actor()
    if found.cause in ("virus", "other") and not found.is_unproven:
        return ""
    if not (isinstance(who, Operator) and who.may("configure")):
        return "Ask an administrator to change that."
    if who.tenant and (found.cause == "rule" or (found.cause == "list" and not found.owner)):
        return "Ask the site's administrator to change that."
    link = Markup('<a href="{}">{}</a>').format
    if found.cause == "rule":
        return link(url_for("rules.rules", _anchor="live"), "See the rules")
    if found.cause == "list":
        return link(url_for("held.senders", q=found.name), "See that entry")
    if wanted == "spam":
        return link(url_for("held.senders"), "Block its sender")
    if found.is_unproven or found.cause == "forgery":
        return link(url_for("held.senders"), "Allow the network that it comes from, if you trust that")
    return link(url_for("held.senders"), "Allow its sender")
