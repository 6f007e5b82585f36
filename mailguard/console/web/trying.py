"""The Test page, which scores a message and keeps nothing."""

from flask import Blueprint, flash, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge

from mailguard.console.web.context import actor, config, context, message_from, person_from, too_large
from mailguard.core.faults import skipping_on_fault
from mailguard.records.history.entry import CheckSummary, headlines, pack_weights
from mailguard.records.history.reasons import Reasons
from mailguard.services.actor import Needs
from mailguard.services.trials import try_message

blueprint = Blueprint("trying", __name__)


@blueprint.route("/test", methods=["GET", "POST"])
def test() -> ResponseReturnValue:
    Needs("read", tenants=True).check(actor())
    text, user = request.form.get("text", "").lstrip(), request.form.get("user", "").strip()
    sent, results, status = [], [], 200
    if upload := request.files.get("file"):
        sent.append((f"The file {upload.filename}", upload.read(), True))
    if text:
        sent.append(("The pasted text", text.encode(errors="replace"), False))
    if request.method == "POST" and not sent:
        flash("Paste a message, or choose a file.", "bad")
        status = 400
    for source, content, is_file in sent:
        try:
            results.append({"source": source, **examine(message_from(content, is_file), user)})
        except (BadRequest, RequestEntityTooLarge) as error:
            results.append({"source": source, "problem": error.description})
            status = error.code or 400
    return _page(results=results, text=text, user=user), status


@blueprint.errorhandler(RequestEntityTooLarge)
def refuse(_error: HTTPException) -> ResponseReturnValue:
    flash(too_large(), "bad")
    return _page(), 413


def examine(raw: bytes, user: str) -> dict[str, object]:
    message, result = try_message(actor(), context().engine, raw, person_from(user))
    passages, weights, starter = [], b"", 0.0
    if result.evidence:
        with skipping_on_fault("the words of a message on the Test page"):
            passages, weights = result.passages, pack_weights(result.evidence)
            starter = result.evidence.opinion.parts().starters_total
    reasons = Reasons(passages, weights)
    return {
        "decision": result.overall,
        "subject": headlines(message.content)[1],
        "checks": list(map(CheckSummary.of, result.checks)),
        "reasons": reasons.without_recipients() if actor().tenant else reasons,
        "starter": starter,
    }


def _page(**values: object) -> str:
    return render_template(
        "test.html", most_bytes=config().limits.message_bytes, too_large=too_large(), **values
    )
