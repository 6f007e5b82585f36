"""What a user sees and does. Only a POST changes anything, since scanners open every link."""

from typing import get_args

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.config.cutoffs import Filtering
from mailguard.console.quarantine_digest import likeness_to_spam
from mailguard.console.web.context import actor, config
from mailguard.console.web.frame import frame
from mailguard.console.web.jobs import release_slot
from mailguard.records.history.filed import MOST_FILED
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.services import held_mail
from mailguard.services.choices import choose, preference_of
from mailguard.services.history import filed_as_spam
from mailguard.services.lessons import teach
from mailguard.services.letter import html_parts, show
from mailguard.services.links import renew_link
from mailguard.services.release import release
from mailguard.services.senders import add_author, add_entry, author_in, listed_entries, remove_entry

blueprint = Blueprint("my", __name__)

PAGE_ROWS = 50


# Mail programs may drop the last slash, and a redirect would name the address behind the proxy.
@blueprint.get("/", strict_slashes=False)
def held() -> ResponseReturnValue:
    listing = held_mail.search(actor(), HeldQuery())
    messages = sorted(listing.messages, key=likeness_to_spam)
    last = max(len(messages) - 1, 0) // PAGE_ROWS
    page = min(max(request.args.get("page", 0, int), 0), last)
    return render_template(
        "my/held.html",
        messages=messages[page * PAGE_ROWS :][:PAGE_ROWS],
        total=len(messages),
        page=page,
        last=last,
        is_partial=bool(listing.warning),
        days=config().quarantine.days,
    )


@blueprint.get("/held/<mail_id>")
def message(mail_id: str) -> ResponseReturnValue:
    """There is no download, which would go round the scan for viruses that a release has."""
    found, letter = show(actor(), mail_id)
    return render_template("my/message.html", message=found, letter=letter)


@blueprint.get("/held/<mail_id>/frame", endpoint="frame")
def message_frame(mail_id: str) -> Response:
    return frame(*html_parts(actor(), mail_id))


@blueprint.post("/held/<mail_id>/<any(release, allow, delete, block):operation>")
def settle(mail_id: str, operation: str) -> ResponseReturnValue:
    """The sender is listed first: if that is refused, nothing has happened."""
    if operation in ("allow", "block"):
        authors = held_mail.authors_of(actor(), mail_id)
        add_author(actor(), "allow" if operation == "allow" else "block", authors)
    if operation in ("release", "allow"):
        with release_slot():
            release(actor(), mail_id)
    else:
        held_mail.delete(actor(), mail_id)
    return _back("my.held", operation)


@blueprint.get("/spam")
def spam() -> ResponseReturnValue:
    filed = [(mail, author_in(mail.author)) for mail in filed_as_spam(actor())]
    return render_template("my/spam.html", filed=filed, most=MOST_FILED, history=config().history)


@blueprint.post("/spam/<mail_id>")
def not_spam(mail_id: str) -> ResponseReturnValue:
    teach(actor(), [mail_id], "ham")
    return _back("my.spam", "taught")


@blueprint.get("/senders")
def senders() -> ResponseReturnValue:
    return render_template("my/senders.html", entries=listed_entries(actor()))


@blueprint.post("/senders/<any(allow, block, remove):operation>")
def change_sender(operation: str) -> ResponseReturnValue:
    sender = request.form.get("sender", "")
    if operation == "remove":
        remove_entry(actor(), sender)
    else:
        add_entry(actor(), "allow" if operation == "allow" else "block", sender)
    return _back("my.senders", f"{operation}-sender")


@blueprint.get("/settings")
def settings() -> ResponseReturnValue:
    own = preference_of(actor())
    return render_template("my/settings.html", own=own, how_often=config().self_service.digest)


@blueprint.post("/settings")
def save_settings() -> ResponseReturnValue:
    chosen = [level for level in get_args(Filtering) if level == request.form.get("filtering")]
    if not chosen:
        abort(400, "Choose how your mail is to be filtered.")
    choose(actor(), filtering=chosen[0], wants_digest="digest" in request.form)
    return _back("my.settings", "saved")


@blueprint.post("/renew")
def renew() -> ResponseReturnValue:
    with release_slot():
        # Without an actor, the page has no menu: its links would all have expired.
        if not renew_link(g.pop("actor")):
            abort(403, "No link can be sent to this address.")
    return render_template("my/expired.html", is_renewed=True)


def _back(endpoint: str, done: str) -> ResponseReturnValue:
    return redirect(url_for(endpoint, done=done, page=request.args.get("page", type=int)), 303)
