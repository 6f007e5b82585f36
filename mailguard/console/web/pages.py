"""The console's pages. Text from mail reaches them only through the templates, which escape it."""

import contextlib
from dataclasses import replace

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.reporting.layout import period, tables
from mailguard.console.web.context import actor, config, context, number_from
from mailguard.console.web.frame import frame
from mailguard.console.web.plots import dmarc_plot
from mailguard.console.web.story import endings
from mailguard.console.web.trying import examine
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.dmarc.summary import HEADINGS
from mailguard.records.history.reasons import Reasons
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery
from mailguard.services import campaigns, held_mail, history, outlook, status
from mailguard.services.actor import NotAllowedError, Operator, Right
from mailguard.services.dmarc import MOST_DAYS, USUAL_DAYS, summaries
from mailguard.services.history import Query
from mailguard.services.letter import Letter, html_parts, show
from mailguard.services.outbound import NotStoppedError, resume, stopped_accounts
from mailguard.services.report import make_report
from mailguard.services.trials import cutoffs_in_force
from mailguard.store.db.database import NoStoreError

blueprint = Blueprint("pages", __name__)

_PAGE_ROWS = 50
_MOST_REPORTED_DAYS = 3650


@blueprint.app_context_processor
def mode() -> dict[str, bool]:
    return {
        "observes": config().filter.observes,
        "reads_dmarc": bool(config().dmarc.report_address),
        "limits_outbound": config().outbound.has_limits,
    }


@blueprint.app_template_global()
def may(right: Right) -> bool:
    """Only for what a page offers. The services decide what is done."""
    return isinstance(who := actor(), Operator) and who.may(right)


@blueprint.get("/messages/<mail_id>")
def message(mail_id: str) -> ResponseReturnValue:
    held, letter = _held(mail_id)
    try:
        entry, reasons = history.explain(actor(), mail_id)
    except (MailguardError, OSError):
        if not held:
            raise
        # Held mail outlasts its history, so it is explained by what is known now.
        known_now = (
            examine(held_mail.read(actor(), mail_id)[1], "")["reasons"] if letter else Reasons([], b"")
        )
        cutoffs = cutoffs_in_force(actor(), held.recipients)
        return render_template("held.html", held=held, letter=letter, reasons=known_now, cutoffs=cutoffs)
    return render_template(
        "message.html",
        entry=entry,
        endings=endings(entry, campaigns.recalled_for(actor(), mail_id)),
        outlooks=outlook.of_message(actor(), context().engine, mail_id) if may("correct") else [],
        cutoffs=cutoffs_in_force(actor(), entry.recipients),
        held=held,
        letter=letter,
        reasons=reasons,
    )


def _held(mail_id: str) -> tuple[HeldMessage | None, Letter | None]:
    if not held_mail.is_held(actor(), mail_id):
        return None, None
    if may("read"):
        return show(actor(), mail_id)
    found = held_mail.search(actor(), HeldQuery(mail_id)).messages
    return next((held for held in found if held.id == mail_id), None), None


@blueprint.get("/messages/<mail_id>/frame")
def message_frame(mail_id: str) -> ResponseReturnValue:
    return frame(*html_parts(actor(), mail_id))


@blueprint.get("/messages/<mail_id>/original")
def original(mail_id: str) -> ResponseReturnValue:
    response = Response(held_mail.read(actor(), mail_id)[1], mimetype="application/octet-stream")
    response.headers.set("Content-Disposition", "attachment", filename=f"{mail_id}.eml")
    return response


@blueprint.get("/unsure")
def unsure() -> ResponseReturnValue:
    query, entry, reasons, letter = Query(undecided=True, limit=1), None, None, None
    found = history.search(actor(), replace(query, before=request.args.get("before", "")))
    found = found or history.search(actor(), query)
    if mail_id := request.args.get("show") or (found and found[0].id):
        entry, reasons = history.explain(actor(), mail_id)
        letter = _held(entry.id)[1]
    waiting = history.count(actor(), query)
    return render_template("unsure.html", waiting=waiting, entry=entry, letter=letter, reasons=reasons)


@blueprint.get("/disagreements")
def disagreements() -> ResponseReturnValue:
    before = request.args.get("before", "")
    found = history.search(actor(), Query(disagree=True, untaught=True, before=before, limit=_PAGE_ROWS + 1))
    if before and not found:
        return redirect(url_for(".disagreements"), 303)
    return render_template(
        "disagreements.html",
        entries=found[:_PAGE_ROWS],
        more=len(found) > _PAGE_ROWS,
        before=before,
        totals=history.compare(actor()),
    )


@blueprint.get("/words")
def words() -> ResponseReturnValue:
    text, found, telling = request.args.get("q", "").strip()[:500], None, {}
    if text:
        try:
            found = status.look_up(actor(), [text])
        except NotAllowedError:
            raise
        except MailguardError as error:
            flash(printable(str(error), 500), "bad")
    else:
        with contextlib.suppress(NoStoreError):
            telling = status.most_telling(actor(), 20)
    return render_template("words.html", text=text, found=found, telling=telling)


@blueprint.get("/report")
def report() -> ResponseReturnValue:
    days = number_from("days", 7, _MOST_REPORTED_DAYS)
    made = make_report(actor(), days, lists=context().daemon_status().lists)
    return render_template(
        "report.html",
        report=made,
        period=period(made),
        tables=tables(made.figures),
        days=days,
        choices=sorted({1, 7, config().history.days, days}),
    )


@blueprint.get("/dmarc")
def dmarc() -> ResponseReturnValue:
    found = summaries(actor(), request.args.get("domain", ""), number_from("days", USUAL_DAYS, MOST_DAYS))
    address = config().dmarc.report_address
    return render_template("dmarc.html", summaries=found, headings=HEADINGS, plot=dmarc_plot, address=address)


@blueprint.get("/outbound")
def outbound() -> ResponseReturnValue:
    return render_template("outbound.html", accounts=stopped_accounts(actor()), limits=config().outbound)


@blueprint.post("/outbound/resume", endpoint="resume")
def resume_login() -> ResponseReturnValue:
    try:
        flash(f"{resume(actor(), request.form['login'])} may send again.", "good")
    except NotStoppedError as error:
        flash(f"{error}.", "bad")
    return redirect(url_for(".outbound"), 303)
