"""The console's page of logins that may not send."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import config
from mailguard.store.throttle import accounts

blueprint = Blueprint("outbound", __name__)


@blueprint.app_context_processor
def has_limits() -> dict[str, bool]:
    return {"limits_outbound": config().outbound.has_limits}


@blueprint.get("/outbound")
def listing() -> ResponseReturnValue:
    return render_template(
        "outbound.html", accounts=accounts.stopped_accounts(config()), limits=config().outbound
    )


@blueprint.post("/outbound/resume")
def resume() -> ResponseReturnValue:
    try:
        flash(f"{accounts.resume(config(), request.form['login'])} may send again.", "good")
    except accounts.NotStoppedError as error:
        flash(f"{error}.", "bad")
    return redirect(url_for(".listing"), 303)
