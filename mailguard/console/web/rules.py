"""The page that counts each rule's hits, and tries a rule or other cutoffs on the history."""

import contextlib
from collections import Counter
from collections.abc import Mapping

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from mailguard.config.rules import Rule
from mailguard.console.web.context import actor, config
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Decision
from mailguard.filter.rules.draft import rules_in_text
from mailguard.services.history import hits_by_rule
from mailguard.services.outlook import treatment_of
from mailguard.services.trials import BadCutoffsError, Change, cutoffs_in_force, rules_in_force, try_rules

blueprint = Blueprint("rules", __name__)

MOST_TRIED, _MOST_SHOWN = 10_000, 100
_MOST_CHARACTERS = 100_000
CUTOFFS = "ham_below", "spam_above", "quarantine_above", "reject_above"


@blueprint.route("/rules", methods=["GET", "POST"])
def rules() -> ResponseReturnValue:
    settings, pasted, trial, problem = config(), request.form.get("rule", ""), None, ""
    if request.method == "POST":
        try:
            cutoffs = cutoffs_from(request.form)
            draft = () if cutoffs else draft_from(pasted)
        except MailguardError as error:
            problem = str(error)
        else:
            try:
                trial = try_rules(actor(), draft, most=MOST_TRIED, cutoffs=cutoffs)
            except BadCutoffsError as error:
                problem = str(error)
    # Those to be warned of come first, so that none is hidden by the limit.
    changes = sorted(trial.changes, key=lambda change: not change.warning)[:_MOST_SHOWN] if trial else []
    page = render_template(
        "rules.html",
        settings=settings,
        live=rules_in_force(actor()),
        hits=hits_by_rule(actor()),
        cutoffs=cutoffs_in_force(actor()),
        pasted=pasted,
        problem=problem,
        trial=trial,
        changes=changes,
    )
    return page, 400 if problem else 200


@blueprint.app_template_filter()
def moves(changes: list[Change]) -> list[tuple[tuple[str, str], int]]:
    """How many messages go from one treatment to another, the commonest first."""
    return Counter((treatment(change.before), treatment(change.after)) for change in changes).most_common()


@blueprint.app_template_filter()
def treatment(decision: Decision) -> str:
    if (treated := treatment_of(decision)) == "delivered":
        return "delivered as " + {"ham": "good"}.get(decision.verdict, decision.verdict)
    return "marked as spam" if treated == "marked" else treated


def draft_from(text: str) -> tuple[Rule, ...]:
    if len(text) > _MOST_CHARACTERS:
        raise MailguardError(
            f"That is over {_MOST_CHARACTERS:,} characters. Use `mailguard rules test --history`."
        )
    return rules_in_text(text)


def cutoffs_from(fields: Mapping[str, str]) -> dict[str, float | None]:
    """Those that are given. The last two can be empty, to try holding or refusing nothing."""
    return {name: _cutoff(name, fields[name].strip()) for name in CUTOFFS if name in fields}


def _cutoff(name: str, text: str) -> float | None:
    if not text and name in CUTOFFS[2:]:
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise BadCutoffsError(f"{name} must be a number above 0 and at most 1, such as 0.95")
