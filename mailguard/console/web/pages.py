"""The console's pages. Text from mail reaches them only through the templates, which escape it."""

import contextlib
from dataclasses import replace

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.reporting.dns_lists import lists_set_aside
from mailguard.console.web.context import (
    config,
    context,
    history_query,
)
from mailguard.console.web.letter import Letter, download, frame
from mailguard.console.web.monitoring import health
from mailguard.console.web.plots import plots
from mailguard.console.web.trying import examine
from mailguard.core import charts
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.history.comparison import compare
from mailguard.records.history.database import CHOICES, Query, open_history
from mailguard.records.history.reasons import Reasons
from mailguard.records.history.trends import trends
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import count_at_hand
from mailguard.store import inspection
from mailguard.store.db.database import NoStoreError, StoreError

blueprint = Blueprint("pages", __name__)

_PAGE_ROWS = 50
_PLOTTED_DAYS = 30


@blueprint.app_context_processor
def mode() -> dict[str, bool]:
    return {"observes": config().filter.observes}


@blueprint.get("/")
def overview() -> ResponseReturnValue:
    settings, summary, recent, undecided = config(), None, None, 0
    daemon = context().daemon_status()
    problems = health(settings, daemon).problems + lists_set_aside(daemon.lists)
    # Signing in leads here, so the page must come up and say what is wrong when a database is down.
    with contextlib.suppress(StoreError):
        summary = inspection.summarise(settings)
    held = count_at_hand(settings)
    with contextlib.suppress(StoreError):
        held = Quarantine(settings).count()
    try:
        with open_history(settings, create=True) as history:
            undecided = history.count(Query(undecided=True))
            recent = trends(settings, history, min(settings.history.days, _PLOTTED_DAYS))
    except (StoreError, OSError) as error:
        problems.append(f"the history cannot be read: {error}")
    return render_template(
        "overview.html",
        settings=settings,
        summary=summary,
        problems=problems,
        trends=recent,
        plots=plots(recent) if recent else {},
        undecided=undecided,
        held=held,
    )


@blueprint.get("/charts.css")
def chart_style() -> ResponseReturnValue:
    return Response(charts.STYLE, mimetype="text/css")


@blueprint.get("/history")
def search() -> ResponseReturnValue:
    query = history_query()
    with open_history(config(), create=True) as history:
        found = history.search(replace(query, limit=query.limit + 1))
        is_empty = not found and not history.search(Query(limit=1))
    more = len(found) > query.limit
    return render_template(
        "history.html",
        query=query,
        entries=found[: query.limit],
        more=more,
        is_empty=is_empty,
        choices=CHOICES,
        enabled=config().history.enabled,
    )


@blueprint.get("/messages/<mail_id>")
def message(mail_id: str) -> ResponseReturnValue:
    manager, held, letter = Quarantine(config()), None, None
    if manager.has(mail_id):
        held, raw = manager.read(mail_id)
        letter = Letter.of(raw, for_recipient=False)
    try:
        with open_history(config(), create=True) as history:
            entry, (_, passages, weights) = history.entry(mail_id), history.text(mail_id)
    except (MailguardError, OSError):
        if not held:
            raise
        # Held mail outlasts its history, so it is explained by what is known now.
        return render_template("held.html", held=held, letter=letter, reasons=examine(raw, "")["reasons"])
    return render_template(
        "message.html", entry=entry, held=held, letter=letter, reasons=Reasons(passages, weights)
    )


@blueprint.get("/messages/<mail_id>/frame")
def message_frame(mail_id: str) -> ResponseReturnValue:
    return frame(Quarantine(config()).read(mail_id)[1])


@blueprint.get("/messages/<mail_id>/original")
def original(mail_id: str) -> ResponseReturnValue:
    return download(Quarantine(config()).read(mail_id)[1], mail_id, for_recipient=False)


@blueprint.get("/unsure")
def unsure() -> ResponseReturnValue:
    with open_history(config(), create=True) as history:
        waiting = history.count(Query(undecided=True))
        found = history.search(Query(undecided=True, before=request.args.get("before", ""), limit=1))
        found = found or history.search(Query(undecided=True, limit=1))
        reasons = Reasons(*history.text(found[0].id)[1:]) if found else None
    manager, letter = Quarantine(config()), None
    if found and manager.has(found[0].id):
        letter = Letter.of(manager.read(found[0].id)[1], for_recipient=False)
    return render_template(
        "unsure.html", waiting=waiting, entry=found and found[0], letter=letter, reasons=reasons
    )


@blueprint.get("/disagreements")
def disagreements() -> ResponseReturnValue:
    before = request.args.get("before", "")
    with open_history(config(), create=True) as history:
        found = history.search(Query(disagree=True, untaught=True, before=before, limit=_PAGE_ROWS + 1))
        totals = compare(history)
    if before and not found:
        return redirect(url_for(".disagreements"), 303)
    return render_template(
        "disagreements.html",
        entries=found[:_PAGE_ROWS],
        more=len(found) > _PAGE_ROWS,
        before=before,
        totals=totals,
    )


@blueprint.get("/words")
def words() -> ResponseReturnValue:
    text, found, telling = request.args.get("q", "").strip()[:500], None, {}
    if text:
        try:
            found = inspection.look_up(config(), [text])
        except MailguardError as error:
            flash(printable(str(error), 500), "bad")
    else:
        with contextlib.suppress(NoStoreError):
            telling = inspection.most_telling(config(), 20)
    return render_template("words.html", text=text, found=found, telling=telling)
