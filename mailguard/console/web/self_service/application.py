"""Who gets in. The signed link is the whole session: there is no cookie, so no other site's form has one."""

import logging
import time

from flask import Flask, Response, abort, g, render_template, request, send_from_directory
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from mailguard.console.web.context import config
from mailguard.console.web.filters import add_filters
from mailguard.console.web.guard import add_headers
from mailguard.console.web.limits import SMALL_BYTES
from mailguard.console.web.self_service import pages
from mailguard.core.addresses import readable
from mailguard.core.errors import MailguardError
from mailguard.delivery.notices import postmaster
from mailguard.records.quarantine.storage import BusyError
from mailguard.services.actor import NotAllowedError
from mailguard.services.history import NotFoundError
from mailguard.services.lessons import NotScoredError
from mailguard.services.links import PREFIX, public_url, visitor_of
from mailguard.services.release import NotDeliveredError
from mailguard.services.senders import BadEntryError

log = logging.getLogger(__name__)

_FILES = ("console.css", "self_service.css", "icon.svg")
# The errors' own words name hosts and files, and are for the log.
_EXPLANATIONS: dict[type, tuple[int, str]] = {
    NotFoundError: (404, "That message is no longer here. It may have been released or deleted already."),
    NotAllowedError: (403, "Only an administrator can deal with this message."),
    NotScoredError: (409, "The filter kept nothing of that message to learn from."),
    BusyError: (409, "That is under way already. Look again in a moment."),
    NotDeliveredError: (
        502,
        "Its delivery was not confirmed, so it is still held. Try again if it does not arrive.",
    ),
}


def users_application() -> Flask:
    app = Flask("mailguard.console.web", static_folder=None)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.config["MAX_CONTENT_LENGTH"] = SMALL_BYTES
    add_filters(app)
    app.jinja_env.filters["address"] = readable
    app.context_processor(lambda: {"postmaster": postmaster(config())})
    app.add_url_rule(f"{PREFIX}/static/<any{_FILES}:name>", "static", _static)
    app.register_blueprint(pages.blueprint, url_prefix=f"{PREFIX}/<token>")
    app.url_value_preprocessor(lambda _, values: setattr(g, "token", (values or {}).pop("token", "")))
    app.url_defaults(
        lambda endpoint, values: values.update({} if endpoint == "static" else {"token": g.token})
    )
    app.before_request(_admit)
    app.after_request(_add_headers)
    for kind in (HTTPException, MailguardError, OSError):
        app.register_error_handler(kind, _explain)
    return app


def _static(name: str) -> Response:
    return send_from_directory("static", name)


def _admit() -> ResponseReturnValue | None:
    if request.endpoint == "static":
        return None
    if request.routing_exception and not g.token:
        return None
    if not (visitor := visitor_of(config(), g.token) if public_url(config()) else None):
        abort(403, "This link is incomplete, or has been withdrawn. Use the one in your latest digest.")
    if time.time() > visitor.expires and request.endpoint != "my.renew":
        return render_template("my/expired.html"), 403
    g.actor = visitor.user
    return None


def _add_headers(response: Response) -> Response:
    response.headers.update({"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"})
    return add_headers(response)


def _explain(error: Exception) -> ResponseReturnValue:
    if isinstance(error, HTTPException):
        status, cause = error.code or 500, error.description or error.name
    elif isinstance(error, BadEntryError):
        status, cause = 400, f"That sender was not changed: {error}."
    else:
        known = (told for kind, told in _EXPLANATIONS.items() if isinstance(error, kind))
        status, cause = next(known, (503, "The filter cannot do that just now. Try again later."))
        if status >= 500:
            log.error("a user's page could not answer: %s", error)
    return render_template("my/error.html", cause=cause), status
