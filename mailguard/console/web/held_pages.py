"""The administrator's pages for the quarantine, and for the senders who are allowed or blocked."""

import math
import time
from typing import Any, cast, get_args

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import config
from mailguard.console.web.errands import Deed, Errand, errands
from mailguard.core.safetext import printable
from mailguard.learning.training.listing import BadEntryError, add_entry, listed_entries, remove_entry
from mailguard.records.history.database import BadQueryError
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.shelf import BusyError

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
    query, manager = HeldQuery(here.get("q", ""), here.get("recipient", "")), Quarantine(config())
    try:
        messages, total = manager.search(query, (page - 1) * _PAGE_ROWS, _PAGE_ROWS)
    except BadQueryError as error:
        flash(f"The {error}.", "bad")
        messages, total = [], 0
    if page > (pages := max(math.ceil(total / _PAGE_ROWS), 1)):
        messages, total = manager.search(query, ((page := pages) - 1) * _PAGE_ROWS, _PAGE_ROWS)
    if manager.warning:
        flash(printable(manager.warning, 400), "bad")
    return render_template(
        "quarantine.html",
        query=query,
        messages=messages,
        total=total,
        page=page,
        pages=pages,
        seen_at=seen_at,
        running=errands.running(),
        settings=config(),
    )


@blueprint.post("/quarantine/<mail_id>/<any(release, allow, delete):deed>")
def settle(mail_id: str, deed: Deed) -> ResponseReturnValue:
    return _run(deed, [mail_id], request.form.get("for", ""))


@blueprint.post("/quarantine/selected")
def settle_selected() -> ResponseReturnValue:
    if (deed := request.form.get("deed")) not in get_args(Deed):
        abort(400, "deed must be release, allow or delete.")
    here, ids = place(), request.form.getlist("id")
    recipient = here.get("recipient", "")
    if "all" in request.form:
        # What came after the page was shown was not counted on it.
        seen_at = request.form.get("all", 0.0, float)
        ids = Quarantine(config()).ids(HeldQuery(here.get("q", ""), recipient, until=seen_at))
    if not ids:
        flash("Nothing was selected.", "bad")
        return _back()
    return _run(cast(Deed, deed), ids, recipient)


@blueprint.post("/quarantine/stop")
def stop() -> ResponseReturnValue:
    for errand in errands.running():
        if errand.name == request.form.get("errand"):
            errand.stopping.set()
            errand.wait_a_moment()
    return _back()


@blueprint.get("/senders")
def senders() -> ResponseReturnValue:
    text, people = request.args.get("q", "").strip(), config().people
    entries = [one for one in listed_entries(config()) if text.lower() in f"{one.sender} {one.person}"]
    return render_template(
        "senders.html", text=text, entries=entries[:_MOST_ENTRIES], total=len(entries), people=people
    )


@blueprint.post("/senders")
def change_senders() -> ResponseReturnValue:
    sender, user, deed = (request.form.get(name, "").strip() for name in ("sender", "user", "deed"))
    try:
        if deed == "remove":
            flash(f"Removed {remove_entry(config(), sender, user).sender}.", "good")
        elif deed in ("allow", "block"):
            flash(add_entry(config(), "allow" if deed == "allow" else "block", sender, user).sentence, "good")
        else:
            abort(400, "deed must be allow, block or remove.")
    except BadEntryError as error:
        flash(printable(str(error), 500), "bad")
    return redirect(url_for(".senders", q=request.args.get("q") or None), 303)


def _run(deed: Deed, ids: list[str], recipient: str) -> ResponseReturnValue:
    try:
        errands.start(config(), deed, ids, recipient).wait_a_moment()
    except BusyError as error:
        flash(str(error), "bad")
    return _back()


def _back() -> ResponseReturnValue:
    here: dict[str, Any] = place()
    return redirect(url_for(".quarantine", **here), 303)


def _report_finished() -> None:
    for errand in errands.take_finished()[-5:]:
        if errand.done or len(errand.ids) > 1:
            flash(_summary(errand), "good" if errand.done == len(errand.ids) else "bad")
        for trouble in errand.troubles:
            flash(printable(trouble, 400), "bad")


def _summary(errand: Errand) -> str:
    summary = "Deleted" if errand.deed == "delete" else "Delivered"
    if (asked := len(errand.ids)) > 1:
        summary += f" {errand.done:,}{f' of {asked:,}' * (errand.done < asked)} messages"
    if errand.deed != "delete" and errand.done and not errand.troubles:
        summary += ", and learned as not spam"
    if allowed := sorted(set(errand.allowed)):
        whom = allowed[0] if len(allowed) == 1 else f"{len(allowed):,} senders"
        summary += f". Mail that is proven to come from {whom} is now allowed"
    return f"{summary}."
