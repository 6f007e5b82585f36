"""Who gets in. The signed link is the whole session: there is no cookie, so no other site's form has one."""

import contextlib
import logging
import threading
from weakref import WeakValueDictionary

from flask import Flask, Response, current_app, g, render_template, request, send_from_directory
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, MethodNotAllowed, NotFound

from mailguard.console.web.context import config
from mailguard.console.web.filters import add_filters
from mailguard.console.web.guard import add_headers
from mailguard.console.web.limits import SMALL_BYTES, RateLimit
from mailguard.console.web.self_service import held, pages  # noqa: F401  `held` adds its pages.
from mailguard.console.web.self_service.news import news
from mailguard.core.addresses import readable
from mailguard.core.errors import MailguardError
from mailguard.delivery.notices import filter_name, postmaster
from mailguard.languages.reader import N_, Reader, reader_for
from mailguard.languages.templates import add_languages
from mailguard.records.quarantine.storage import BusyError
from mailguard.services.actor import NotAllowedError
from mailguard.services.choices import BadChoiceError, reader_of
from mailguard.services.history import NotFoundError
from mailguard.services.lessons import NotScoredError
from mailguard.services.links import PREFIX, NotRenewedError, public_url, visitor_of
from mailguard.services.release import NotDeliveredError
from mailguard.services.senders import BadEntryError

log = logging.getLogger(__name__)

MOST_A_MINUTE = 120
_FILES = ("console.css", "self_service.css", "self_service.js", "icon.svg")
_TURN_SECONDS = 10
_turns = WeakValueDictionary[str, threading.Lock]()
_making_turn = threading.Lock()
_NO_PAGE = N_("There is no such page.")
_BAD_FORM = N_("That form was incomplete, so nothing was changed.")
# The errors' own words name hosts and files, and are for the log.
_EXPLANATIONS: dict[type, tuple[int, str]] = {
    NotFound: (404, _NO_PAGE),
    MethodNotAllowed: (405, _NO_PAGE),
    BadRequest: (400, _BAD_FORM),
    BadChoiceError: (400, _BAD_FORM),
    NotFoundError: (404, N_("That message is no longer here. It may have been delivered or deleted.")),
    NotAllowedError: (403, N_("Only your mail administrator can deal with this message.")),
    NotScoredError: (409, N_("The filter kept nothing of that message to learn from.")),
    BusyError: (409, N_("That is under way already. Look again in a moment.")),
    BadEntryError: (400, N_("That sender cannot be put on your list, so nothing was changed.")),
    NotRenewedError: (502, N_("No new link could be sent.")),
    NotDeliveredError: (
        502,
        N_("Its delivery was not confirmed, so it is still held. Try again if it does not arrive."),
    ),
}


def users_application() -> Flask:
    app = Flask("mailguard.console.web", static_folder=None)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.config["MAX_CONTENT_LENGTH"] = SMALL_BYTES
    app.extensions["rate"] = RateLimit(MOST_A_MINUTE)
    add_filters(app)
    add_languages(app.jinja_env, _reader)
    app.jinja_env.filters["address"] = readable
    app.jinja_env.globals["news"] = news
    app.context_processor(_names)
    app.add_url_rule(f"{PREFIX}/static/<any{_FILES}:name>", "static", _static)
    app.register_blueprint(pages.blueprint, url_prefix=f"{PREFIX}/<token>")
    app.url_value_preprocessor(lambda _, values: setattr(g, "token", (values or {}).pop("token", "")))
    app.url_defaults(
        lambda endpoint, values: values.update({} if endpoint == "static" else {"token": g.token})
    )
    app.before_request(_admit)
    app.after_request(_add_headers)
    app.teardown_request(lambda _: g.pop("turn").release() if "turn" in g else None)
    for kind in (HTTPException, MailguardError, OSError):
        app.register_error_handler(kind, _explain)
    return app


def _static(name: str) -> Response:
    return send_from_directory("static", name)


def _reader() -> Reader:
    found: Reader = g.get("reader") or reader_for(config(), browser=request.accept_languages.values())
    return found


def _names() -> dict[str, str]:
    name = filter_name(config(), g.user.address, _reader()) if "user" in g else ""
    return {"postmaster": postmaster(config()), "filter_name": name or _reader().gettext("Spam filter")}


def _admit() -> ResponseReturnValue | None:
    """`g.user` is whom the link names. Only a valid link makes them the actor."""
    if request.endpoint == "static" or (request.routing_exception and not g.token):
        return None
    visitor = visitor_of(config(), g.token) if public_url(config()) else None
    # Behind a proxy all clients have one address, and a stray old link must not use up its owner's share.
    caller = f"{visitor.is_valid} {visitor.user.person}" if visitor else ""
    if not current_app.extensions["rate"].admits(caller):
        page = _error_page(N_("That was too many requests. Wait a minute, and try again."))
        return page, 429, {"Retry-After": str(RateLimit.SECONDS)}
    if not visitor:
        return _error_page(N_("This link does not work. Use the one in your latest digest.")), 403
    g.user = visitor.user
    with contextlib.suppress(MailguardError, OSError):  # Held mail can be had while the store is down.
        g.reader = reader_of(g.user, browser=request.accept_languages.values())
    g.reader = _reader()
    if visitor.is_valid:
        g.actor = g.user
    elif request.endpoint != "my.renew":
        return render_template("my/expired.html"), 403
    if request.method == "POST":
        _wait_for_turn(g.user.person)
    return None


def _wait_for_turn(person: str) -> None:
    """The second half of a double tap waits for the first, and so can say how that ended."""
    with _making_turn:
        turn = _turns.setdefault(person, threading.Lock())
    if not turn.acquire(timeout=_TURN_SECONDS):
        raise BusyError("an earlier request is still being served")
    g.turn = turn


def _add_headers(response: Response) -> Response:
    response.headers.update({"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"})
    return add_headers(response)


def _explain(error: Exception) -> ResponseReturnValue:
    known = (told for kind, told in _EXPLANATIONS.items() if isinstance(error, kind))
    status, cause = next(known, (503, N_("The filter cannot do that just now. Try again later.")))
    if isinstance(error, HTTPException):
        status = error.code or status
    elif status >= 500:
        log.error("a user's page could not answer: %s", error)
    return _error_page(cause, has_failed=not isinstance(error, BusyError)), status


def _error_page(cause: str, has_failed: bool = True) -> str:
    return render_template("my/error.html", cause=_reader().gettext(cause), has_failed=has_failed)
