"""Teaching from the console, and taking it back."""

import msgspec
from flask import Blueprint, abort, flash, redirect, request, session, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import actor, config, label_from, person_from
from mailguard.console.web.filters import whom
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


@blueprint.app_template_test()
def in_reach(address: str) -> bool:
    return reaches(actor(), address)


@blueprint.post("/messages/<mail_id>/teach")
def correct(mail_id: str) -> ResponseReturnValue:
    label, person = label_from(request.form.get("label")), person_from(request.form.get("user", ""))
    entry = history.entry(actor(), mail_id)
    earlier = next((lesson for lesson in entry.lessons if lesson.user == person), None)
    lessons.teach(actor(), [mail_id], label, person)
    _offer_undo(f"Learned as {_WORDS[label]}, for {whom(person)}", entry, person, earlier)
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
    if "disagreement" in request.form:
        return redirect(url_for("pages.disagreements", before=request.form["disagreement"] or None), 303)
    if "queue" in request.form:
        return redirect(url_for("pages.unsure", before=mail_id), 303)
    return redirect(url_for("pages.message", mail_id=mail_id), 303)


@blueprint.post("/messages/<mail_id>/forget")
def forget(mail_id: str) -> ResponseReturnValue:
    entry, person = history.entry(actor(), mail_id), person_from(request.form.get("user", ""))
    earlier = next((lesson for lesson in entry.lessons if lesson.user == person), None)
    lessons.take_back(actor(), mail_id, person)
    _offer_undo(f"Forgotten, for {whom(person)}", entry, person, earlier)
    return redirect(url_for("pages.message", mail_id=mail_id), 303)


@blueprint.post("/messages/<mail_id>/undo")
def undo(mail_id: str) -> ResponseReturnValue:
    """Leads to the message, which can there be judged again."""
    try:
        earlier = msgspec.json.decode(request.form.get("earlier", ""), type=Taught | None)
    except msgspec.DecodeError:
        abort(400, "That form is damaged. Go back, reload and try again.")
    person = person_from(request.form.get("user", ""))
    lessons.take_back(actor(), mail_id, person, earlier)
    state = f"taught as {_WORDS[earlier.label]} again" if earlier else "no longer taught"
    flash(f"Undone: it is {state}, for {whom(person)}.", "good")
    return redirect(url_for("pages.message", mail_id=mail_id), 303)


def _offer_undo(text: str, entry: Entry, person: str, earlier: Taught | None) -> None:
    """base.html shows this notice, with its button."""
    name = entry.subject[:_NAMED_CHARACTERS] + "…" * (len(entry.subject) > _NAMED_CHARACTERS)
    notice = {"text": text, "id": entry.id, "name": name, "user": person}
    session["undoable"] = notice | {"earlier": msgspec.json.encode(earlier).decode()}
