"""The page that answers "is all well?"."""

import contextlib

from flask import Response, render_template
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import MOST_DAYS, actor, config, context, number_from
from mailguard.console.web.monitoring import health
from mailguard.console.web.pages import blueprint
from mailguard.console.web.plots import plots
from mailguard.core import charts
from mailguard.services import held_mail, history, status
from mailguard.services.actor import cause_for
from mailguard.services.dns_lists import lists_set_aside
from mailguard.services.history import Query
from mailguard.services.outbound import stopped_accounts
from mailguard.services.parts import PartStatus, part_statuses
from mailguard.store.db.database import StoreError

_USUAL_DAYS = 7


@blueprint.get("/")
def overview() -> ResponseReturnValue:
    settings, summary, recent, undecided, stopped = config(), None, None, 0, 0
    days = min(number_from("days", _USUAL_DAYS, MOST_DAYS), settings.history.days)
    # A failed reload is among the parts, with its cause.
    daemon = context().daemon_status()._replace(reload_failed=False)
    problems = [] if actor().tenant else health(settings, daemon).problems + lists_set_aside(daemon.lists)
    # Signing in leads here, so the page must come up and say what is wrong when a database is down.
    with contextlib.suppress(StoreError):
        summary = status.summarise(actor())
    with contextlib.suppress(StoreError):
        stopped = len(stopped_accounts(actor())) if settings.outbound.has_limits else 0
    try:
        undecided = history.count(actor(), Query(undecided=True))
        recent = history.recent_trends(actor(), days)
    except (StoreError, OSError) as error:
        problems.append(f"the history cannot be read: {cause_for(actor().tenant, error)}")
    return render_template(
        "overview.html",
        settings=settings,
        summary=summary,
        problems=problems,
        statuses=part_statuses(actor()),
        days=days,
        periods=sorted({min(some, settings.history.days) for some in (1, _USUAL_DAYS, 30, 90, days)}),
        trends=recent,
        plots=plots(recent) if recent else {},
        undecided=undecided,
        stopped=stopped,
        held=held_mail.count(actor()),
    )


@blueprint.app_template_global()
def failed_reload() -> PartStatus | None:
    failing = {found.part: found for found in part_statuses(actor()) if found.state == "failing"}
    return failing.get("reload")


@blueprint.get("/charts.css")
def chart_style() -> ResponseReturnValue:
    return Response(charts.STYLE, mimetype="text/css")
