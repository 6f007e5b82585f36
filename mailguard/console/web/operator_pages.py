"""The page on which an admin manages operators and their tokens."""

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import actor, config
from mailguard.services import operators
from mailguard.services.actor import RIGHTS
from mailguard.services.sign_in import LINK_TERMS

blueprint = Blueprint("operators", __name__)

_MOST_SHOWN = 100


@blueprint.get("/operators")
def listing() -> str:
    return _page()


@blueprint.post("/operators")
def change() -> ResponseReturnValue:
    address, role, name = (request.form.get(field, "").strip() for field in ("address", "role", "name"))
    tenant = request.form.get("tenant")
    try:
        match request.form.get("operation"):
            case "add":
                named = operators.add(actor(), address, role, None if tenant == "*" else tenant)
                done = f"{named.address} is now {named.role} of {named.tenant or 'the whole site'}."
            case "remove":
                done = f"Removed {operators.remove(actor(), address).address}."
            case "revoke":
                done = f"Revoked the token {operators.revoke_token(actor(), request.form.get('id', '')).id}."
            case "mail":
                operators.mail_link(actor(), address)
                done = f"Sent a link to {address}. {LINK_TERMS}"
            # These two are shown in this answer alone. A redirect would have to keep them in the cookie.
            case "link":
                link = operators.new_link(actor(), address, config().console.url or request.host_url)
                return _page(f"A link that signs {address} in", link, LINK_TERMS)
            case "token":
                token = operators.new_token(actor(), address, name)
                return _page(f"A new token for {address}", token.text, "Copy it now. It is not shown again.")
            case _:
                abort(400, "No such operation.")
        flash(done, "good")
    except operators.BadOperatorError as error:
        flash(f"Not done: {error}.", "bad")
    return redirect(url_for("operators.listing", q=request.args.get("q") or None), 303)


def _page(*made: str) -> str:
    text = request.args.get("q", "").strip()
    found = [
        named
        for named in operators.list_operators(actor())
        if text.lower() in f"{named.address} {named.tenant}"
    ]
    return render_template(
        "operators.html",
        operators=found[:_MOST_SHOWN],
        total=len(found),
        text=text,
        made=made,
        roles=list(reversed(RIGHTS)),
        tenants=sorted(config().tenants),
        can_mail=bool(config().console.url),
        longest_name=operators.LONGEST_NAME,
    )
