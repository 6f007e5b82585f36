"""Who gets in: the Host header, the secret, tokens, sessions, CSRF tokens and the limit on failures."""

import contextlib
import ipaddress
import logging
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple
from urllib.parse import urlencode, urlsplit

from flask import (
    Flask,
    Request,
    Response,
    abort,
    current_app,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import TooManyRequests

from mailguard.config.tenants import owner_of
from mailguard.console.web.context import config
from mailguard.console.web.oidc import START_PATH
from mailguard.console.web.secret import read_secret, same
from mailguard.services import sign_in
from mailguard.services.actor import Operator
from mailguard.services.audit import record

log = logging.getLogger(__name__)

MOST_FAILURES = 10
_GUESSES = "failed sign-ins"
_FAILURE_SECONDS = 60
_SESSION_SECONDS = 12 * 3600
_MOST_REMEMBERED = 10_000
_LONGEST_ADDRESS = 1500
"""That a cookie is sure to have room for."""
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


class _Session(NamedTuple):
    ends: float
    secret: str
    """As it was at sign-in, so that renewing it ends every session."""
    operator: str
    """The account's id. Empty if the secret opened the session."""


class Guard:
    def __init__(self, app: Flask) -> None:
        self._lock = threading.RLock()
        self._sessions: dict[str, _Session] = {}
        self._attempts: dict[tuple[str, str], list[float]] = {}
        """By kind and client."""
        app.secret_key, app.session_interface = secrets.token_bytes(32), _Cookies()
        app.config["SESSION_COOKIE_SAMESITE"] = "Lax"
        app.before_request(self._admit)
        app.after_request(add_headers)
        app.add_url_rule("/sign-out", "sign_out", self._sign_out, methods=["POST"])

    def knows_caller(self) -> bool:
        """From the headers alone. A failure is counted later, when the request is refused."""
        if (given := _bearer()) is None or self._session():
            return bool(self._session())
        if sign_in.is_operators_token(given):
            return bool(sign_in.by_token(config(), given))
        return len(self._recent(_GUESSES)) < MOST_FAILURES and same(given, _secret())

    def signed_in(self) -> Operator | None:
        if not (found := self._session()):
            return None
        if not found.operator:
            return _holder_of_secret("console") if config().console.shared_secret else None
        account = sign_in.by_id(config(), found.operator)
        return sign_in.acting(config(), account, "console") if account else None

    def open_session(self, account: sign_in.Account | None, method: str) -> None:
        """Without an account, for the holder of the secret."""
        opened = _Session(
            time.time() + _SESSION_SECONDS, read_secret(config().state_dir), account.id if account else ""
        )
        with self._lock:
            self._sessions.pop(session.get("id", ""), None)
            session.clear()
            session.update(id=secrets.token_urlsafe(), csrf=secrets.token_urlsafe())
            self._sessions[session["id"]] = opened
            if len(self._sessions) > _MOST_REMEMBERED:
                del self._sessions[next(iter(self._sessions))]
        caller = sign_in.acting(config(), account, "console") if account else _holder_of_secret("console")
        record(caller, "sign-in", owners=[owner_of(caller.tenant)], method=method)

    def try_secret(self, opens: Callable[[str], bool]) -> bool:
        secret = _secret()
        with self._lock:
            if len(self._recent(_GUESSES)) < MOST_FAILURES and opens(secret):
                return True
            self.note_failure(_GUESSES)
        return False

    def note_failure(self, kind: str = "dead tokens and links") -> None:
        """An operator's cannot be guessed. So a revoked one, tried behind a proxy, shuts nobody else out."""
        self.count(kind)
        log.warning("failed sign-in to the console from %s", request.remote_addr)

    def count(self, kind: str) -> None:
        """Answers 429 if this client has made too many attempts of that kind."""
        with self._lock:
            if len(recent := self._recent(kind)) >= MOST_FAILURES:
                raise TooManyRequests(f"Too many {kind}. Wait a minute.", retry_after=_FAILURE_SECONDS)
            self._attempts[kind, request.remote_addr or ""] = [*recent, time.monotonic()]
            if len(self._attempts) > _MOST_REMEMBERED:
                del self._attempts[next(iter(self._attempts))]

    def _recent(self, kind: str) -> list[float]:
        since = time.monotonic() - _FAILURE_SECONDS
        return [
            moment for moment in self._attempts.get((kind, request.remote_addr or ""), ()) if moment > since
        ]

    def _session(self) -> _Session | None:
        found = self._sessions.get(session.get("id", ""))
        is_live = found and time.time() <= found.ends and same(found.secret, read_secret(config().state_dir))
        return found if is_live else None

    def _admit(self) -> ResponseReturnValue | None:
        """Everything is closed unless it is named here. Whoever is let in becomes the request's actor."""
        asks_for_tenants = request.endpoint == "metrics" and config().tenants and _bearer() is not None
        if request.endpoint in ("healthz", "metrics") and not asks_for_tenants:
            return None
        if not _is_our_host():
            abort(
                400, "This console does not answer to that host name. Set console.url, or use its IP address."
            )
        if request.path.startswith("/api/") or asks_for_tenants:
            # Never by cookie, so no other site can make a browser call the API.
            if (given := _bearer()) is None or not (caller := self._bearer_of(given)):
                abort(
                    401,
                    "Send `Authorization: Bearer SECRET`. `mailguard console --secret` prints it, "
                    "and `mailguard operators token` an operator's own.",
                )
            g.actor = caller
            return None
        if request.endpoint == "static" or request.blueprint == "sign_in":
            return None
        if not (caller := self.signed_in()):
            # A sign-in at the provider may be under way, and Authlib keeps its state in this cookie.
            for key in [key for key in session if not key.startswith(("_state_", "wanted"))]:
                del session[key]
            _remember_page()
            return sign_in_page(), 401
        g.actor = caller
        if request.method not in ("GET", "HEAD") and not same(request.form.get("csrf", ""), session["csrf"]):
            abort(403, "That form is out of date, or came from another site. Go back, reload and try again.")
        return None

    def _bearer_of(self, given: str) -> Operator | None:
        if not sign_in.is_operators_token(given):
            return _holder_of_secret("api") if self.try_secret(partial(same, given)) else None
        if account := sign_in.by_token(config(), given):
            return sign_in.acting(config(), account, "api")
        self.note_failure()
        return None

    def _sign_out(self) -> ResponseReturnValue:
        with self._lock:
            self._sessions.pop(session["id"], None)
        session.clear()
        record(g.actor, "sign-out", owners=[owner_of(g.actor.tenant)])
        return redirect(url_for("sign_in.by_secret"), 303)


def guard() -> Guard:
    found: Guard = current_app.extensions["guard"]
    return found


def _remember_page() -> None:
    """Signing in leads back to it. It is made from a route of ours, so it cannot lead to another site."""
    is_page = request.headers.get("Sec-Fetch-Dest", "document") == "document"
    if request.method == "GET" and request.endpoint and is_page:
        path = url_for(request.endpoint, **request.view_args or {})
        asked = f"{path}?{urlencode(list(request.args.items(multi=True)))}".removesuffix("?")
        session["wanted"] = asked if len(asked) <= _LONGEST_ADDRESS else "/"


def sign_in_page() -> str:
    console = config().console
    return render_template(
        "sign_in.html",
        takes_secret=console.shared_secret,
        mails_links=sign_in.mails_links_on_request(config()),
        # The provider sends the browser back to console.url, so the cookie must be set there.
        provider_url=console.oidc.issuer and console.url.rstrip("/") + START_PATH,
    )


def _holder_of_secret(via: Literal["console", "api"]) -> Operator:
    return Operator(config(), via, "secret", "admin")


def _secret() -> str:
    """Empty, which nothing matches, if it is turned off."""
    return read_secret(config().state_dir) if config().console.shared_secret else ""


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
