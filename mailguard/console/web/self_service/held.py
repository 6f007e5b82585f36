"""A user's held mail: find it, read it, have it delivered, delete it, and undo that."""

import contextlib

from flask import Response, abort, g, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import ServiceUnavailable

from mailguard.console.quarantine_digest import likeness_to_spam
from mailguard.console.web.context import actor
from mailguard.console.web.frame import frame
from mailguard.console.web.jobs import release_slot
from mailguard.console.web.self_service.news import back
from mailguard.console.web.self_service.pages import blueprint
from mailguard.core.errors import MailguardError
from mailguard.languages.reasons import why
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.services import held_mail
from mailguard.services.actor import NotAllowedError
from mailguard.services.history import NotFoundError
from mailguard.services.letter import html_parts, show
from mailguard.services.release import NextHopError, release
from mailguard.services.senders import add_author

PAGE_ROWS = 50


# Mail programs may drop the last slash, and a redirect would name the address behind the proxy.
@blueprint.get("/", strict_slashes=False)
@blueprint.get("/deleted", endpoint="deleted")
def held() -> ResponseReturnValue:
    are_deleted, query = request.endpoint == "my.deleted", request.args.get("q", "").strip()
    listing = held_mail.search(actor(), HeldQuery(query))
    messages = [found for found in listing.messages if found.is_discarded == are_deleted]
    last = max(len(messages) - 1, 0) // PAGE_ROWS
    page = min(max(request.args.get("page", 0, int), 0), last)
    return render_template(
        "my/held.html",
        messages=sorted(messages, key=likeness_to_spam)[page * PAGE_ROWS :][:PAGE_ROWS],
        total=len(messages),
        query=query,
        page=page,
        last=last,
        are_deleted=are_deleted,
        is_partial=bool(listing.warning),
    )


@blueprint.get("/held/<mail_id>")
def message(mail_id: str) -> ResponseReturnValue:
    """There is no download, which would go round the scan for viruses that a release has."""
    letter = None
    try:
        found, letter = show(actor(), mail_id)
    except NotAllowedError:
        listed = held_mail.search(actor(), HeldQuery(mail_id)).messages
        found = next((own for own in listed if own.id == mail_id), None) or abort(404)
    except NotFoundError:
        if not held_mail.was_released_to(g.user, mail_id):
            raise
        return back("my.held", "released-before")
    rule = max(found.holds, key=lambda hold: hold.needs_administrator).rule
    reasons = why(g.reader, rule, held_mail.findings_for(g.user, found))
    return render_template("my/message.html", message=found, letter=letter, reasons=reasons)


@blueprint.get("/held/<mail_id>/frame", endpoint="frame")
def message_frame(mail_id: str) -> Response:
    return frame(*html_parts(actor(), mail_id))


@blueprint.post("/held/<mail_id>/<any(release, allow, delete, block, restore):operation>")
def settle(mail_id: str, operation: str) -> ResponseReturnValue:
    """The sender is listed first: if that is refused, nothing has happened."""
    sender = None
    if operation in ("allow", "block"):
        # After a double tap the message has gone, and `_settle` says where.
        with contextlib.suppress(NotFoundError):
            authors = held_mail.authors_of(actor(), mail_id)
            # The error page tells of the entry, should the rest fail.
            g.listed = add_author(actor(), "allow" if operation == "allow" else "block", authors)
            sender = g.listed.sender
    _settle(mail_id, operation := {"allow": "release", "block": "delete"}.get(operation, operation))
    return back("my.held", operation, id=mail_id, sender=sender)


@blueprint.post("/selected/<any(release, delete, restore):operation>")
def settle_selected(operation: str) -> ResponseReturnValue:
    if not (ids := list(dict.fromkeys(request.form.getlist("id")))):
        return back("my.deleted" if operation == "restore" else "my.held", "nothing")
    if len(ids) > PAGE_ROWS:
        abort(400)
    done, failure = [], None
    for mail_id in ids:
        try:
            _settle(mail_id, operation)
            done.append(mail_id)
        except (MailguardError, OSError, ServiceUnavailable) as error:
            failure = error
            if isinstance(error, NextHopError | ServiceUnavailable):
                break
    if failure and not done:
        raise failure
    return back("my.held", operation, id=done, failed=len(ids) - len(done) or None)


def _settle(mail_id: str, operation: str) -> None:
    if operation != "release":
        held_mail.discard(actor(), mail_id, undo=operation == "restore")
        return
    try:
        with release_slot():
            release(actor(), mail_id)
    except NotFoundError:
        if not held_mail.was_released_to(g.user, mail_id):
            raise
