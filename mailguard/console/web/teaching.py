"""Teaching from the console, and taking it back."""

from typing import Any

import msgspec
from flask import Blueprint, abort, flash, redirect, request, session, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import actor, config, label_from, person_from
from mailguard.console.web.filters import whom
from mailguard.console.web.news import foretell
from mailguard.records.history.entry import Entry, Taught
from mailguard.services import held_mail, history, lessons
from mailguard.services.actor import reaches

blueprint = Blueprint("teaching", __name__)

_WORDS = {"spam": "spam", "ham": "not spam"}
_NAMED_CHARACTERS, _NAMED_PEOPLE = 80, 3


@blueprint.app_template_filter()
def last_taught_for(entry: Entry) -> str:
    """The recipient whom the next click is for: a change of mind is for the same person as the first."""
    ours = [lesson.user for lesson in entry.lessons if lesson.teacher == "console"]
    return next((to for to in entry.recipients if ours[-1:] == [config().people.person(to)]), "")


@blueprint.app_template_filter()
def stamp(lesson: Taught | None) -> str:
    """By this, a form says which lesson it means to take back."""
    return f"{lesson.label} {lesson.time.timestamp():.0f}" if lesson else "none"


@blueprint.app_template_test()
def in_reach(address: str) -> bool:
    return reaches(actor(), address)


@blueprint.post("/messages/<mail_id>/teach")
def correct(mail_id: str) -> ResponseReturnValue:
    label, person = label_from(request.form.get("label")), person_from(request.form.get("user", ""))
    entry = history.entry(actor(), mail_id)
    lessons.teach(actor(), [mail_id], label, person)
    _offer_undo(f"Learned as {_WORDS[label]}, for {whom(person)}", entry, person)
    foretell([mail_id], label, person)
    others = [
        old.user
        for old in entry.lessons
        if old.user not in ("", person) and old.label != label and not old.presumed
    ]
    if others and not request.form.get("user"):
        more = " and others" if len(others) > _NAMED_PEOPLE else ""
        flash(f"The opposite lesson still holds for {', '.join(others[:_NAMED_PEOPLE])}{more}.", "bad")
    if label == "ham" and held_mail.is_held(actor(), mail_id):
        flash("It is still held, and is deleted in time unless you release it.", "bad")
    return _back(mail_id, before=mail_id)


@blueprint.post("/messages/<mail_id>/forget")
def forget(mail_id: str) -> ResponseReturnValue:
    entry, person = history.entry(actor(), mail_id), person_from(request.form.get("user", ""))
    if not _is_outdated(entry, person):
        lessons.take_back(actor(), mail_id, person)
        _offer_undo(f"Forgotten, for {whom(person)}", entry, person)
    return _back(mail_id)


@blueprint.post("/messages/<mail_id>/undo")
def undo(mail_id: str) -> ResponseReturnValue:
    """Leads to where the message was judged, so that it can be judged again."""
    try:
        earlier = msgspec.json.decode(request.form.get("earlier", ""), type=Taught | None)
    except msgspec.DecodeError:
        abort(400, "That form is damaged. Go back, reload and try again.")
    entry, person = history.entry(actor(), mail_id), person_from(request.form.get("user", ""))
    if _is_outdated(entry, person):
        return redirect(url_for("pages.message", mail_id=mail_id), 303)
    lessons.take_back(actor(), mail_id, person, earlier)
    state = f"taught as {_WORDS[earlier.label]} again" if earlier else "no longer taught"
    flash(f"Undone: it is {state}, for {whom(person)}.", "good")
    return _back(mail_id, show=mail_id)


def _lesson_of(entry: Entry, person: str) -> Taught | None:
    return next((lesson for lesson in entry.lessons if lesson.user == person), None)


def _is_outdated(entry: Entry, person: str) -> bool:
    """Whether the lesson has changed since the form was shown. If so, the next page says that."""
    present = stamp(_lesson_of(entry, person))
    if is_outdated := request.form.get("seen", present) != present:
        flash("Nothing was changed, as this message was judged again after that page was shown.", "bad")
    return is_outdated


def _back(mail_id: str, **place_in_queue: Any) -> ResponseReturnValue:
    if "disagreement" in request.form:
        return redirect(url_for("pages.disagreements", before=request.form["disagreement"] or None), 303)
    if "queue" in request.form:
        return redirect(url_for("pages.unsure", **place_in_queue), 303)
    return redirect(url_for("pages.message", mail_id=mail_id), 303)


def _offer_undo(text: str, before: Entry, person: str) -> None:
    """news.html shows this notice, with its button."""
    name = before.subject[:_NAMED_CHARACTERS] + "…" * (len(before.subject) > _NAMED_CHARACTERS)
    fields = {key: request.form[key] for key in ("queue", "disagreement") if key in request.form} | {
        "user": person,
        "earlier": msgspec.json.encode(_lesson_of(before, person)).decode(),
        "seen": stamp(_lesson_of(history.entry(actor(), before.id), person)),
    }
    session["undoable"] = {"text": text, "id": before.id, "name": name, "fields": fields}
