"""The administrator's pages for campaigns."""

from collections.abc import Callable

from flask import Blueprint, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import actor, config, label_from, number_from
from mailguard.console.web.jobs import Task, jobs
from mailguard.console.web.news import tell, tell_of_interruptions
from mailguard.core.safetext import printable
from mailguard.records.quarantine.storage import BusyError
from mailguard.services import campaigns, history, recall

blueprint = Blueprint("campaigns", __name__)

_ROWS = 50
_MOST_CAUSES = 3
_NAMED_CHARACTERS = 60
Notices = list[tuple[str, str]]


@blueprint.get("/campaigns")
def listing() -> ResponseReturnValue:
    days = number_from("days", 7, 3650)
    return _page("campaigns.html", listing=campaigns.list_campaigns(actor(), days, _ROWS), days=days)


@blueprint.get("/campaigns/<mail_id>")
def campaign(mail_id: str) -> ResponseReturnValue:
    details = campaigns.describe(actor(), mail_id)
    _, reasons = history.explain(actor(), details.example.id)
    return _page("campaign.html", campaign=details, reasons=reasons, results=recall.RESULTS)


@blueprint.post("/campaigns/<mail_id>/judge")
def judge(mail_id: str) -> ResponseReturnValue:
    who, label = actor(), label_from(request.form.get("label"))

    def work(task: Task) -> Notices:
        done = campaigns.judge(who, mail_id, label, task.stopping.is_set)
        task.label, task.outlooks = label, done.overruled
        tone = "good" if done.standing == label and not done.overruled else "bad"
        return [(" ".join(done.sentences), tone), *((trouble, "bad") for trouble in done.troubles)]

    return _run(mail_id, work)


@blueprint.post("/campaigns/<mail_id>/<any(recall, undo):operation>")
def move(mail_id: str, operation: str) -> ResponseReturnValue:
    who, service = actor(), recall.undo_recall if operation == "undo" else recall.recall

    def work(task: Task) -> Notices:
        done = service(who, mail_id, progress=lambda _: task.stopping.is_set())
        readers = f" {len(done.read_by):,} had read it." if done.read_by and operation == "recall" else ""
        causes = {copy.cause: (f"{copy.user}: {copy.cause}", "bad") for copy in done.copies if copy.cause}
        summary = done.summary + readers, "bad" if done.has_failed else "good"
        return [summary, *list(causes.values())[:_MOST_CAUSES]]

    return _run(mail_id, work)


def _run(mail_id: str, work: Callable[[Task], Notices]) -> ResponseReturnValue:
    entry = history.entry(actor(), mail_id)
    try:
        jobs.start_task(
            Task(actor(), mail_id, entry.subject[:_NAMED_CHARACTERS] or "(no subject)", work)
        ).wait_a_moment()
    except BusyError as error:
        flash(str(error), "bad")
    if "days" in request.args:
        return redirect(url_for(".listing", days=request.args["days"]), 303)
    return redirect(url_for(".campaign", mail_id=mail_id), 303)


def _page(template: str, **values: object) -> str:
    return render_template(
        template, standings=campaigns.STANDINGS, can_recall=bool(config().recall.server), **values
    )


@blueprint.before_request
def _report_finished() -> None:
    """Before the page's figures are read, so that they show all that a finished task did."""
    if request.method == "GET":
        finished, g.running = jobs.take_tasks(actor())
        for task in finished[-3:]:
            for text, tone in task.notices:
                flash(printable(f"“{task.title}”: {text}", 400), tone)
            tell(task.outlooks, task.label)
        tell_of_interruptions()
