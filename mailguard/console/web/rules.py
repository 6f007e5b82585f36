"""The page that counts each rule's hits, and tries a rule on the history."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from mailguard.config.rules import Rule
from mailguard.console.web.context import actor, config
from mailguard.core.errors import MailguardError
from mailguard.filter.rules.draft import rules_in_text
from mailguard.services.history import hits_by_rule
from mailguard.services.trials import rules_in_force, try_rules

blueprint = Blueprint("rules", __name__)

MOST_TRIED, _MOST_SHOWN = 10_000, 100
_MOST_CHARACTERS = 100_000


@blueprint.route("/rules", methods=["GET", "POST"])
def rules() -> ResponseReturnValue:
    settings, pasted, draft, problem = config(), request.form.get("rule", ""), None, ""
    if request.method == "POST":
        try:
            draft = draft_from(pasted)
        except MailguardError as error:
            problem = str(error)
    hits = hits_by_rule(actor())
    trial = try_rules(actor(), draft, most=MOST_TRIED) if draft else None
    # Those to be warned of come first, so that none is hidden by the limit.
    changes = sorted(trial.changes, key=lambda change: not change.warning)[:_MOST_SHOWN] if trial else []
    page = render_template(
        "rules.html",
        settings=settings,
        live=rules_in_force(actor()),
        hits=hits,
        pasted=pasted,
        problem=problem,
        trial=trial,
        changes=changes,
    )
    return page, 400 if problem else 200


def draft_from(text: str) -> tuple[Rule, ...]:
    if len(text) > _MOST_CHARACTERS:
        raise MailguardError(
            f"That is over {_MOST_CHARACTERS:,} characters. Use `mailguard rules test --history`."
        )
    return rules_in_text(text)
