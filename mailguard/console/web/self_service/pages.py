"""A user's spam, senders and settings. Only a POST changes anything, since scanners open every link."""

import contextlib
from typing import get_args

from flask import Blueprint, abort, g, render_template, request
from flask.typing import ResponseReturnValue

from mailguard.config.cutoffs import Filtering
from mailguard.console.web.context import actor, config
from mailguard.console.web.jobs import release_slot
from mailguard.console.web.self_service.news import back
from mailguard.languages.reader import language_names, zone_names
from mailguard.services.choices import choose, preference_of
from mailguard.services.history import filed_as_spam
from mailguard.services.lessons import teach
from mailguard.services.links import renew_link
from mailguard.services.senders import (
    BadEntryError,
    NoEntryError,
    add_entry,
    author_in,
    doubt_about,
    listed_entries,
    remove_entry,
)

blueprint = Blueprint("my", __name__)


@blueprint.get("/spam")
def spam() -> ResponseReturnValue:
    filed = [(mail, author_in(mail.author)) for mail in filed_as_spam(actor())]
    return render_template("my/spam.html", filed=filed, is_kept=config().history.enabled)


@blueprint.post("/spam/<mail_id>")
def not_spam(mail_id: str) -> ResponseReturnValue:
    teach(actor(), [mail_id], "ham")
    return back("my.spam", "taught", id=mail_id)


@blueprint.get("/senders")
def senders(problem: str = "") -> str:
    """With a `problem`, the form keeps what was typed."""
    return render_template("my/senders.html", entries=listed_entries(actor()), problem=problem)


@blueprint.post("/senders")
def add_sender() -> ResponseReturnValue:
    form = request.form
    if (action := form.get("action")) not in ("allow", "block"):
        abort(400)
    sender = form.get("sender", "")
    try:
        doubt = doubt_about(actor(), sender)
    except BadEntryError:
        return senders("malformed"), 400
    if doubt and "sure" not in form:
        return senders(doubt)
    try:
        entry = add_entry(actor(), "allow" if action == "allow" else "block", sender)
    except BadEntryError:
        return senders("refused"), 400
    return back("my.senders", "listed", sender=entry.sender, id=form.get("id"))


@blueprint.post("/senders/remove")
def remove_sender() -> ResponseReturnValue:
    sender, was = request.form.get("sender", ""), None
    with contextlib.suppress(NoEntryError):  # A double tap.
        was = remove_entry(actor(), sender).action
    return back("my.senders", "unlisted", sender=sender, was=was)


@blueprint.get("/settings")
def settings() -> ResponseReturnValue:
    return render_template(
        "my/settings.html",
        own=preference_of(actor()),
        how_often=config().self_service.digest,
        languages=language_names(config()),
        zones=zone_names(),
    )


@blueprint.post("/settings")
def save_settings() -> ResponseReturnValue:
    form = request.form
    chosen = [level for level in get_args(Filtering) if level == form.get("filtering")] or abort(400)
    choose(actor(), "", chosen[0], "digest" in form, form.get("language"), form.get("time_zone"))
    return back("my.settings", "saved")


@blueprint.post("/renew")
def renew() -> ResponseReturnValue:
    with release_slot():
        is_sent = renew_link(g.user, g.reader)
    return render_template("my/expired.html", outcome="sent" if is_sent else "sent-before")
