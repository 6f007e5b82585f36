"""The console's page of the report."""

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from mailguard.console.reporting.layout import period, tables
from mailguard.console.reporting.report import make_report
from mailguard.console.web.context import config, context

blueprint = Blueprint("report", __name__)

_MOST_DAYS = 3650


@blueprint.get("/report")
def report() -> ResponseReturnValue:
    text = request.args.get("days", "7")
    if not (text.isascii() and text.isdecimal() and len(text) < 9 and 0 < (days := int(text)) <= _MOST_DAYS):
        abort(400, f"days must be from 1 to {_MOST_DAYS}.")
    made = make_report(config(), days, lists=context().daemon_status().lists)
    return render_template(
        "report.html",
        report=made,
        period=period(made),
        tables=tables(made.figures),
        days=days,
        choices=sorted({1, 7, config().history.days, days}),
    )
