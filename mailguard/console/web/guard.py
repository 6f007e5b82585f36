"""Who gets in: the Host header, the secret, sessions, CSRF tokens and the limit on failures."""

import contextlib
import ipaddress
import logging
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from flask import Flask, Request, Response, abort, flash, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import TooManyRequests

from mailguard.console.web.context import config
from mailguard.console.web.secret import read_secret, same, spend_token

log = logging.getLogger(__name__)

MOST_FAILURES = 10
_FAILURE_SECONDS = 60
_SESSION_SECONDS = 12 * 3600
_MOST_REMEMBERED = 10_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Cookies(SecureCookieSessionInterface):
    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        # Flask would make a signer for each call of the API, which brings no cookie.
        return super().open_session(app, request) if "Cookie" in request.headers else self.session_class()

    def get_cookie_name(self, app: Flask) -> str:
        # Browsers share cookies among a host's ports, and two consoles must not sign each other out.
        return "mailguard-" + "".join(filter(str.isdecimal, request.host[-5:]))

    def get_cookie_secure(self, app: Flask) -> bool:
        url = urlsplit(config().console.url)
        return url.scheme == "https" and url.hostname == _host()


class Guard:
    def __init__(self, app: Flask) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[str, tuple[float, str]] = {}
        """By id: when it ends, and the secret that opened it."""
        self._failures: dict[str, list[float]] = {}
        app.secret_key, app.session_interface = secrets.token_bytes(32), _Cookies()
        app.config["SESSION_COOKIE_SAMESITE"] = "Lax"
        app.before_request(self._admit)
        app.after_request(add_headers)
        app.add_url_rule("/sign-in", "sign_in", self._sign_in, methods=["GET", "POST"])
        app.add_url_rule("/sign-out", "sign_out", self._sign_out, methods=["POST"])

    def knows_caller(self) -> bool:
        """From the headers alone. A failure is counted later, when the request is refused."""
        if (given := _bearer()) is None or self._has_session():
            return self._has_session()
        return len(self._recent_failures()) < MOST_FAILURES and same(given, read_secret(config().state_dir))

    def _has_session(self) -> bool:
        ends, secret = self._sessions.get(session.get("id", ""), (0, ""))
        return time.time() <= ends and same(secret, read_secret(config().state_dir))

    def _recent_failures(self) -> list[float]:
        since = time.monotonic() - _FAILURE_SECONDS
        return [moment for moment in self._failures.get(request.remote_addr or "", ()) if moment > since]

    def _admit(self) -> ResponseReturnValue | None:
        """Everything is closed unless it is named here."""
        if request.endpoint in ("healthz", "metrics"):
            return None
        if not _is_our_host():
            abort(
                400, "This console does not answer to that host name. Set console.url, or use its IP address."
            )
        if request.path.startswith("/api/"):
            # Never by cookie, so no other site can make a browser call the API.
            if (given := _bearer()) is None or not self._try(partial(same, given)):
                abort(401, "Send `Authorization: Bearer SECRET`. `mailguard console --secret` prints it.")
            return None
        if request.endpoint in ("static", "sign_in"):
            return None
        if not self._has_session():
            # Another site's form comes without the cookie, and clearing that would sign the user out.
            if session:
                session.clear()
            return render_template("sign_in.html"), 401
        if request.method not in ("GET", "HEAD") and not same(request.form.get("csrf", ""), session["csrf"]):
            abort(403, "That form is out of date, or came from another site. Go back, reload and try again.")
        return None

    def _sign_in(self) -> ResponseReturnValue:
        token, typed = request.args.get("token", ""), request.form.get("secret", "").strip()
        if request.method == "HEAD" or not (token or typed):
            return render_template("sign_in.html")
        if not self._try(
            lambda secret: spend_token(config().state_dir, secret, token) or same(typed, secret)
        ):
            if token and self._has_session():
                return redirect(url_for("pages.overview"), 303)
            flash(
                "That link has been used, has run out, or is wrong." if token else "That is not the secret.",
                "bad",
            )
            return render_template("sign_in.html"), 401
        session.clear()
        session.update(id=secrets.token_urlsafe(), csrf=secrets.token_urlsafe())
        with self._lock:
            self._sessions[session["id"]] = time.time() + _SESSION_SECONDS, read_secret(config().state_dir)
            if len(self._sessions) > _MOST_REMEMBERED:
                del self._sessions[next(iter(self._sessions))]
        return redirect(url_for("pages.overview"), 303)

    def _sign_out(self) -> ResponseReturnValue:
        with self._lock:
            self._sessions.pop(session["id"], None)
        session.clear()
        return redirect(url_for("sign_in"), 303)

    def _try(self, opens: Callable[[str], bool]) -> bool:
        client, now, secret = request.remote_addr or "", time.monotonic(), read_secret(config().state_dir)
        with self._lock:
            recent = self._recent_failures()
            if len(recent) >= MOST_FAILURES:
                raise TooManyRequests(
                    "Too many failed sign-ins. Wait a minute.", retry_after=_FAILURE_SECONDS
                )
            if opens(secret):
                return True
            self._failures[client] = [*recent, now]
            if len(self._failures) > _MOST_REMEMBERED:
                del self._failures[next(iter(self._failures))]
        log.warning("failed sign-in to the console from %s", client)
        return False


def _bearer() -> str | None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else None


def _host() -> str:
    try:
        return urlsplit("//" + request.headers.get("Host", "")).hostname or ""
    except ValueError:
        return ""


def _is_our_host() -> bool:
    """Another site can point a name of its own at us, but cannot do that with an address."""
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(_host())
        return True
    listener = config().server.http
    names = ("localhost", urlsplit(config().console.url).hostname, listener and listener.host.lower())
    return _host() in filter(None, names)


def add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
