"""The page that answers "where is my mail?"."""

from dataclasses import replace
from typing import Any

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import HISTORY_FILTERS, MOST_ROWS, actor, config, history_query, label_from
from mailguard.console.web.news import foretell
from mailguard.console.web.pages import blueprint
from mailguard.services import held_mail, history, lessons
from mailguard.services.concerns import counted
from mailguard.services.history import CHOICES

_MOST_COUNTED = 10_000


@blueprint.get("/history")
def search() -> ResponseReturnValue:
    query = history_query()
    found, total = history.search_and_count(actor(), replace(query, limit=query.limit + 1), _MOST_COUNTED + 1)
    has_more = len(found) > query.limit
    if query.after and not has_more:
        return redirect(url_for(".search", **_given(*HISTORY_FILTERS, "limit")), 303)
    return render_template(
        "history.html",
        query=query,
        filters=_given(*HISTORY_FILTERS, "limit"),
        paging=_given("before", "after"),
        entries=found[-query.limit :] if query.after else found[: query.limit],
        has_older=has_more,
        count=f"More than {_MOST_COUNTED:,} messages" if total > _MOST_COUNTED else counted(total, "message"),
        is_empty=not total and not _given(*HISTORY_FILTERS),
        choices=CHOICES,
        enabled=config().history.enabled,
    )


@blueprint.post("/history/selected")
def judge_selected() -> ResponseReturnValue:
    label = label_from(request.form.get("label"))
    if ids := list(dict.fromkeys(request.form.getlist("id")))[:MOST_ROWS]:
        lessons.teach(actor(), ids, label)
        flash(
            f"Learned {counted(len(ids), 'message')} as {'spam' if label == 'spam' else 'not spam'}.", "good"
        )
        if label == "ham" and (held := sum(held_mail.is_held(actor(), mail_id) for mail_id in ids)):
            flash(
                f"Still held, and deleted in time unless you release it: {counted(held, 'message')}.", "bad"
            )
        foretell(ids, label)
    else:
        flash("Nothing was learned: no message was ticked.", "bad")
    return redirect(url_for(".search", **_given(*HISTORY_FILTERS, "limit", "before", "after")), 303)


def _given(*names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := request.args.get(name))}
