"""The Flask application, and the server that runs it."""

import contextlib
import logging
import math
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from flask import Flask, Response, g, render_template, request
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher
from werkzeug.exceptions import HTTPException

from mailguard.config import Config
from mailguard.console.web import (
    api,
    audit_pages,
    campaign_pages,
    figures_api,  # noqa: F401  It adds its operations to the API.
    held_pages,
    history_page,  # noqa: F401  It adds its routes to `pages`.
    monitoring,
    operator_api,  # noqa: F401  It adds its operations to the API.
    operator_pages,
    overview_page,  # noqa: F401  It adds its routes to `pages`.
    pages,
    rules,
    settings_api,  # noqa: F401  It adds its operations to the API.
    sign_in_pages,
    teaching,
    trying,
)
from mailguard.console.web.context import Context, context, too_large
from mailguard.console.web.filters import add_filters
from mailguard.console.web.guard import Guard
from mailguard.console.web.jobs import jobs
from mailguard.console.web.limits import MOST_READ_BYTES, SMALL_BYTES, limit_uploads, serve_apart
from mailguard.console.web.monitoring import DaemonStatus
from mailguard.console.web.self_service.application import users_application
from mailguard.core.errors import MailguardError
from mailguard.delivery.notices import NoticeError
from mailguard.filter.engine import Engine
from mailguard.languages.reader import Reader
from mailguard.languages.templates import add_languages
from mailguard.records.quarantine.envelope import DamagedError
from mailguard.records.quarantine.storage import BusyError
from mailguard.services.actor import BadUserError, NotAllowedError
from mailguard.services.dmarc import UnknownDomainError
from mailguard.services.history import BadQueryError, NotFoundError
from mailguard.services.lessons import NotScoredError
from mailguard.services.links import PREFIX, NoPagesError
from mailguard.services.operators import BadOperatorError
from mailguard.services.outbound import NotStoppedError
from mailguard.services.recall import NotSetUpError, NotSpamError
from mailguard.services.release import NextHopError, NotDeliveredError
from mailguard.services.senders import BadEntryError, NoEntryError

log = logging.getLogger(__name__)

_THREADS, _USERS_THREADS = 8, 6
_THREADS_APART = {f"{PREFIX}/": _USERS_THREADS, "/healthz": 2, "/metrics": 2}
_FORM_BYTES = 1024 * 1024
_STATUS_OF: dict[type, int] = {
    BadQueryError: 400,
    BadOperatorError: 400,
    BadEntryError: 400,
    BadUserError: 400,
    NotFoundError: 404,
    NoEntryError: 404,
    NotStoppedError: 404,
    NoPagesError: 409,
    UnknownDomainError: 404,
    NotScoredError: 409,
    NotAllowedError: 403,
    BusyError: 409,
    NotSetUpError: 409,
    NotSpamError: 409,
    DamagedError: 409,
    NotDeliveredError: 502,
    NextHopError: 502,
    NoticeError: 502,
}


class WebServer:
    """Serves from threads of its own, once made."""

    def __init__(
        self, config: Config, sockets: list[socket.socket], daemon_status: Callable[[], DaemonStatus]
    ) -> None:
        self._app, self._daemon_status = _application(), daemon_status
        self._users_app = users_application()
        self._threads_apart = {prefix: ThreadedTaskDispatcher() for prefix in _THREADS_APART}
        for prefix, count in _THREADS_APART.items():
            self._threads_apart[prefix].set_thread_count(count)
        self.reload(config)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._servers: list[Any] = [
            create_server(
                self._dispatch,
                sockets=[sock],
                threads=_THREADS,
                ident="mailguard",
                asyncore_use_poll=True,
                connection_limit=500,
                channel_timeout=30,
                recv_bytes=256 * 1024,
                max_request_body_size=MOST_READ_BYTES,
            )
            for sock in sockets
        ]
        for server in self._servers:
            limit_uploads(server, self._allowance)
            serve_apart(server, self._threads_apart)
            threading.Thread(target=server.run, daemon=True).start()

    def reload(self, config: Config) -> None:
        shared = Context(config, Engine(config), self._daemon_status)
        self._app.extensions["mailguard"] = self._users_app.extensions["mailguard"] = shared
        for limit in ("MAX_CONTENT_LENGTH", "MAX_FORM_MEMORY_SIZE"):
            self._app.config[limit] = config.limits.message_bytes + _FORM_BYTES

    def _dispatch(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_for_users = environ["PATH_INFO"].startswith(f"{PREFIX}/")
        return (self._users_app if is_for_users else self._app)(environ, start_response)

    def _allowance(self, headers: Mapping[str, str], client: str) -> int:
        environ = {f"HTTP_{name}": value for name, value in headers.items()} | {"REMOTE_ADDR": client}
        with (
            contextlib.suppress(OSError, MailguardError),
            self._app.test_request_context(environ_overrides=environ),
        ):
            if self._app.extensions["guard"].knows_caller():
                return int(self._app.config["MAX_CONTENT_LENGTH"])
        return SMALL_BYTES

    def finish(self, seconds: float) -> None:
        """A release that was cut short could deliver twice, so requests under way are waited for."""
        for server in self._servers:
            server.accepting = False
            server.task_dispatcher.shutdown(timeout=seconds)
        for threads in self._threads_apart.values():
            threads.shutdown(timeout=math.ceil(seconds))
        jobs.finish(seconds)


def _application() -> Flask:
    app = Flask("mailguard.console.web")
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    add_filters(app)
    add_languages(app.jinja_env, Reader)  # For the parts that users' pages share.
    app.extensions["guard"] = Guard(app)
    app.register_blueprint(sign_in_pages.blueprint)
    app.register_blueprint(operator_pages.blueprint)
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(rules.blueprint)
    app.register_blueprint(held_pages.blueprint)
    app.register_blueprint(campaign_pages.blueprint)
    app.register_blueprint(teaching.blueprint)
    app.register_blueprint(trying.blueprint)
    app.register_blueprint(audit_pages.blueprint)
    app.register_blueprint(api.blueprint)
    app.add_url_rule("/healthz", "healthz", _healthz)
    app.add_url_rule("/metrics", "metrics", _metrics)
    for kind in (HTTPException, MailguardError, OSError):
        app.register_error_handler(kind, _explain)
    return app


def _healthz() -> ResponseReturnValue:
    health = monitoring.health(context().config, context().daemon_status())
    passing = ("ok", "degraded") if request.args.get("only") == "mail" else ("ok",)
    return Response(
        msgspec.json.encode(health), 200 if health.status in passing else 503, mimetype="application/json"
    )


def _metrics() -> ResponseReturnValue:
    """Anybody gets the site's totals. A token adds the tenants', or gives a tenant's operator only theirs."""
    config, daemon, caller = context().config, context().daemon_status(), g.get("actor")
    text = b"" if caller and caller.tenant else generate_latest(monitoring.Metrics(config, daemon))
    if caller:
        tenants = [caller.tenant] if caller.tenant else config.tenants
        text += generate_latest(monitoring.TenantMetrics(config, daemon, tenants))
    return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _explain(error: Exception) -> ResponseReturnValue:
    headers = []
    if isinstance(error, HTTPException):
        status, cause = error.code or 500, error.description or error.name
        if status == 413 and request.blueprint == "api":
            cause = too_large()
        headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    else:
        status = next((_STATUS_OF[kind] for kind in type(error).__mro__ if kind in _STATUS_OF), 503)
        cause = str(error)
        if status == 503:
            log.error("the console could not answer: %s", error)
    if request.path.startswith("/api/"):
        return {"error": cause}, status, headers
    return render_template("error.html", status=status, cause=cause), status, headers
