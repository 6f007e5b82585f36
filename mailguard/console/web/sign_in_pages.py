"""The ways to open a session: the secret, a link and OpenID Connect. These pages are open to anybody."""

import logging
from concurrent.futures import ThreadPoolExecutor

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from mailguard.config import Config
from mailguard.console.web import oidc
from mailguard.console.web.context import config
from mailguard.console.web.guard import guard, sign_in_page
from mailguard.console.web.secret import same, spend_token
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.services import sign_in

log = logging.getLogger(__name__)

blueprint = Blueprint("sign_in", __name__)

_BAD_LINK = "That link has been used, has run out, or is wrong."
_mailer = ThreadPoolExecutor(1)


@blueprint.route("/sign-in", methods=["GET", "POST"])
def by_secret() -> ResponseReturnValue:
    token, typed = request.args.get("token", ""), request.form.get("secret", "").strip()
    if request.method == "HEAD" or not (token or typed):
        return sign_in_page()
    if not config().console.shared_secret:
        return _refuse("The shared secret is turned off here.")
    if guard().try_secret(
        lambda secret: spend_token(config().state_dir, secret, token) or same(typed, secret)
    ):
        return _enter(None, "secret")
    return _refuse_link() if token else _refuse("That is not the secret.")


@blueprint.get(sign_in.LINK_PATH)
def offer_link() -> ResponseReturnValue:
    """Mail scanners fetch links, so it takes the page's button to use one up."""
    if account := sign_in.by_link(config(), link := request.args.get("token", "")):
        return render_template("sign_in.html", link=link, address=account.address)
    return _refuse_link()


@blueprint.post(sign_in.LINK_PATH)
def by_link() -> ResponseReturnValue:
    _refuse_other_sites()
    if account := sign_in.spend_link(config(), request.form.get("token", "")):
        return _enter(account, "link")
    guard().note_failure()
    return _refuse_link()


@blueprint.post("/sign-in/mail")
def ask_for_link() -> ResponseReturnValue:
    """Neither the answer nor its delay shows whether the address is an operator's."""
    _refuse_other_sites()
    guard().count("requests for a link")
    _mailer.submit(_mail_link, config(), request.form.get("address", "").strip()[:400])
    flash(f"If that is an operator's address, a link is on its way. {sign_in.LINK_TERMS}", "good")
    return redirect(url_for("sign_in.by_secret"), 303)


blueprint.add_url_rule(oidc.START_PATH, view_func=oidc.to_provider)


@blueprint.get(oidc.RETURN_PATH)
def by_provider() -> ResponseReturnValue:
    if account := sign_in.by_address(config(), address := oidc.verified_address()):
        return _enter(account, "oidc")
    log.warning("%s was refused at the console: not an operator", printable(address, 300))
    return _refuse(f"{printable(address, 300)} is not an operator here. Ask an admin to add you.")


@blueprint.errorhandler(oidc.RefusedError)
def _refuse(cause: object) -> ResponseReturnValue:
    flash(str(cause), "bad")
    return sign_in_page(), 401


def _refuse_link() -> ResponseReturnValue:
    return redirect(url_for("pages.overview"), 303) if guard().signed_in() else _refuse(_BAD_LINK)


def _enter(account: sign_in.Account | None, method: str) -> ResponseReturnValue:
    wanted = session.get("wanted") or url_for("pages.overview")
    guard().open_session(account, method)
    return redirect(wanted, 303)


def _refuse_other_sites() -> None:
    """There is no session yet to hold a CSRF token, and another site must not sign a browser in."""
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        abort(403, "That form came from another site.")


def _mail_link(settings: Config, address: str) -> None:
    try:
        sign_in.ask_for_link(settings, address)
    except (MailguardError, OSError) as error:
        log.error("cannot mail a sign-in link: %s", error)
