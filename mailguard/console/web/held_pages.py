"""The administrator's pages for the quarantine, and for the senders who are allowed or blocked."""

import math
import time
from typing import Any, cast, get_args

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import actor, config, context
from mailguard.console.web.jobs import Job, Operation, jobs
from mailguard.console.web.news import MOST_REPLAYED, tell, tell_of_entry, tell_of_interruptions
from mailguard.core.safetext import printable
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.storage import BusyError
from mailguard.services import held_mail, outlook
from mailguard.services.history import BadQueryError
from mailguard.services.senders import (
    BadEntryError,
    Doubt,
    add_entry,
    doubt_about,
    listed_entries,
    remove_entry,
)
from mailguard.store.list_entries import ListAction

blueprint = Blueprint("held", __name__)

_PAGE_ROWS = 50
_MOST_ENTRIES = 500


@blueprint.app_template_global()
def place() -> dict[str, str]:
    """Where the administrator is in the list. Links and forms carry it, to lead back there."""
    return {
        name: value for name in ("q", "recipient", "page") if (value := request.args.get(name, "").strip())
    }


@blueprint.get("/quarantine")
def quarantine() -> ResponseReturnValue:
    _report_finished()
    here, seen_at, page = place(), time.time(), max(request.args.get("page", 1, int), 1)
    query = HeldQuery(here.get("q", ""), here.get("recipient", ""))
    try:
        messages, total, warning = held_mail.search(actor(), query, (page - 1) * _PAGE_ROWS, _PAGE_ROWS)
    except BadQueryError as error:
        messages, total, warning, page = [], 0, f"The {error}.", 1
    if query.recipient and "@" not in query.recipient and not total:
        # It is no login or domain that has mail here, so it may be part of a name.
        return redirect(url_for(".quarantine", q=f"{query.text} {query.recipient}".strip()), 303)
    if page > (pages := max(math.ceil(total / _PAGE_ROWS), 1)):
        page = pages
        messages, total, warning = held_mail.search(actor(), query, (page - 1) * _PAGE_ROWS, _PAGE_ROWS)
    if warning:
        flash(printable(warning, 400), "bad")
    return render_template(
        "quarantine.html",
        query=query,
        messages=messages,
        total=total,
        page=page,
        pages=pages,
        seen_at=seen_at,
        running=jobs.running(actor()),
        settings=config(),
    )


@blueprint.post("/quarantine/<mail_id>/<any(release, allow, delete):operation>")
def settle(mail_id: str, operation: Operation) -> ResponseReturnValue:
    return _run(operation, [mail_id], request.form.get("for", ""))


@blueprint.post("/quarantine/selected")
def settle_selected() -> ResponseReturnValue:
    if (operation := request.form.get("operation")) not in get_args(Operation):
        abort(400, "operation must be release, allow or delete.")
    here, ids = place(), request.form.getlist("id")
    recipient = here.get("recipient", "")
    if "all" in request.form:
        # What came after the page was shown was not counted on it.
        seen_at = request.form.get("all", 0.0, float)
        ids = held_mail.ids(actor(), HeldQuery(here.get("q", ""), recipient, until=seen_at))
    if not ids:
        flash("Nothing was selected.", "bad")
        return _back()
    return _run(cast(Operation, operation), ids, recipient)


@blueprint.post("/quarantine/stop")
def stop() -> ResponseReturnValue:
    for job in jobs.running(actor()):
        if job.name == request.form.get("job"):
            job.stopping.set()
            job.wait_a_moment()
    return _back()


@blueprint.get("/senders")
def senders() -> ResponseReturnValue:
    return _senders_page()


@blueprint.post("/senders")
def change_senders() -> ResponseReturnValue:
    """A form that is refused or questioned comes back as it was filled in."""
    sender, user, operation = (request.form.get(name, "").strip() for name in ("sender", "user", "operation"))
    try:
        if operation == "remove":
            flash(f"Removed {remove_entry(actor(), sender, user).sender}.", "good")
        elif operation in ("allow", "block"):
            action: ListAction = "allow" if operation == "allow" else "block"
            if "sure" not in request.form and (doubt := doubt_about(actor(), sender, user)):
                return _senders_page(doubt)
            flash((entry := add_entry(actor(), action, sender, user)).sentence, "good")
            tell_of_entry(entry)
        else:
            raise BadEntryError("Choose whether to allow or to block.")
    except BadEntryError as error:
        flash(printable(str(error), 500), "bad")
        if operation != "remove":
            return _senders_page(), 400
    return redirect(url_for(".senders", q=request.args.get("q") or None), 303)


def _senders_page(doubt: Doubt | None = None) -> str:
    text, people = request.args.get("q", "").strip(), None if actor().tenant else config().people
    entries = [entry for entry in listed_entries(actor()) if text.lower() in f"{entry.sender} {entry.person}"]
    return render_template(
        "senders.html",
        text=text,
        entries=entries[:_MOST_ENTRIES],
        total=len(entries),
        people=people,
        doubt=doubt,
    )


def _run(operation: Operation, ids: list[str], recipient: str) -> ResponseReturnValue:
    try:
        jobs.start(actor(), operation, ids, recipient).wait_a_moment()
    except BusyError as error:
        flash(str(error), "bad")
    return _back()


def _back() -> ResponseReturnValue:
    here: dict[str, Any] = place()
    return redirect(url_for(".quarantine", **here), 303)


def _report_finished() -> None:
    for job in jobs.take_finished(actor())[-5:]:
        if job.done or len(job.ids) > 1:
            flash(_summary(job), "good" if job.done == len(job.ids) else "bad")
        for trouble in job.troubles:
            flash(printable(trouble, 400), "bad")
        _foretell(job)
    tell_of_interruptions()


def _foretell(job: Job) -> None:
    """A release for one person, or one domain, tells nothing of the message's other recipients."""
    outlooks = [
        found
        for done in job.released[:MOST_REPLAYED]
        for found in outlook.of_message(actor(), context().engine, done.id)
        if set(found.recipients) & set(done.recipients)
    ]
    tell(outlooks, "ham")


def _summary(job: Job) -> str:
    summary = "Deleted" if job.operation == "delete" else "Delivered"
    if (asked := len(job.ids)) > 1:
        summary += f" {job.done:,}{f' of {asked:,}' * (job.done < asked)} messages"
    if job.operation != "delete" and job.done and not job.troubles:
        summary += ", and learned as not spam"
    if allowed := sorted({entry.sender for entry in job.allowed}):
        whom = allowed[0] if len(allowed) == 1 else f"{len(allowed):,} senders"
        summary += f". Mail that is proven to come from {whom} is now allowed"
    return f"{summary}."
