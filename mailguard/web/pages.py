"""The console's pages. Text from mail reaches them only through the templates, which escape it."""

import contextlib
from dataclasses import replace

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.db.database import NoStoreError, StoreError
from mailguard.errors import MailguardError
from mailguard.history.comparison import compare
from mailguard.history.database import CHOICES, Query, open_history
from mailguard.history.entry import CheckSummary, Excerpt
from mailguard.history.reasons import Reasons
from mailguard.history.teaching import teach
from mailguard.history.trends import trends
from mailguard.plumbing import charts
from mailguard.plumbing.safetext import printable
from mailguard.quarantine.manager import Quarantine
from mailguard.quarantine.sharing import count_at_hand
from mailguard.store import inspection
from mailguard.web.context import (
    config,
    context,
    history_query,
    judge,
    label_from,
    message_from,
    person_from,
)
from mailguard.web.letter import Letter, download, frame
from mailguard.web.monitoring import health, lists_set_aside
from mailguard.web.plots import plots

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
    problems = health(settings, daemon).problems + lists_set_aside(daemon)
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
    more = len(found) > query.limit
    return render_template(
        "history.html",
        query=query,
        entries=found[: query.limit],
        more=more,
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
        return render_template("held.html", held=held, letter=letter, reasons=_examine(raw, "")["reasons"])
    return render_template(
        "message.html", entry=entry, held=held, letter=letter, reasons=Reasons(passages, weights)
    )


@blueprint.get("/messages/<mail_id>/frame")
def message_frame(mail_id: str) -> ResponseReturnValue:
    return frame(Quarantine(config()).read(mail_id)[1])


@blueprint.get("/messages/<mail_id>/original")
def original(mail_id: str) -> ResponseReturnValue:
    return download(Quarantine(config()).read(mail_id)[1], mail_id, for_recipient=False)


@blueprint.post("/messages/<mail_id>/teach")
def correct(mail_id: str) -> ResponseReturnValue:
    label, person = label_from(request.form.get("label")), person_from(request.form.get("user", ""))
    teach(config(), [mail_id], label, person, "console")
    flash(
        f"Learned as {'spam' if label == 'spam' else 'not spam'}, for {person or 'the whole site'}.", "good"
    )
    if label == "ham" and Quarantine(config()).has(mail_id):
        flash("It is still held, and is deleted in time unless you release it.", "bad")
    if "disagreement" in request.form:
        return redirect(url_for(".disagreements", before=request.form["disagreement"] or None), 303)
    if "queue" in request.form:
        return redirect(url_for(".unsure", before=mail_id), 303)
    return redirect(url_for(".message", mail_id=mail_id), 303)


@blueprint.get("/unsure")
def unsure() -> ResponseReturnValue:
    with open_history(config(), create=True) as history:
        waiting = history.count(Query(undecided=True))
        found = history.search(Query(undecided=True, before=request.args.get("before", ""), limit=1))
        found = found or history.search(Query(undecided=True, limit=1))
        reasons = Reasons(*history.text(found[0].id)[1:]) if found else None
    return render_template("unsure.html", waiting=waiting, entry=found and found[0], reasons=reasons)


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


@blueprint.route("/test", methods=["GET", "POST"])
def test() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("test.html")
    upload, pasted = request.files.get("file"), request.form.get("text", "").lstrip()
    if not upload and not pasted:
        abort(400, "Paste a message, or choose a file.")
    raw = message_from(upload.read() if upload else pasted.encode(errors="replace"))
    return render_template("test.html", **_examine(raw, request.form.get("user", "").strip()))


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


def _examine(raw: bytes, user: str) -> dict[str, object]:
    mail, result = judge(raw, user)
    assert result.evidence
    excerpt = Excerpt.of(mail.message, result.passages, result.evidence)
    return {
        "decision": result.overall,
        "subject": excerpt.subject,
        "checks": list(map(CheckSummary.of, result.checks)),
        "reasons": Reasons(result.passages, excerpt.weights),
    }
