"""The audit log, as a page and in the API."""

import time
from dataclasses import replace

from flask import Blueprint, render_template, request

from mailguard.console.web.api import api
from mailguard.console.web.context import MOST_DAYS, actor, config, number_from, row_limit
from mailguard.console.web.openapi import Parameter
from mailguard.services import audit

blueprint = Blueprint("audit", __name__)


@blueprint.get("/audit")
def listing() -> str:
    query = _query()
    found = audit.search(actor(), replace(query, limit=query.limit + 1))
    return render_template(
        "audit.html",
        query=query,
        entries=found[: query.limit],
        more=len(found) > query.limit,
        actions=sorted(audit.ACTIONS),
        tenants=sorted(config().tenants),
        days=config().audit.days,
    )


@api.operation(
    "GET /audit",
    Parameter("q", "Words that must each be in the names, the addresses or the message's id."),
    Parameter("actor", "Only what this operator or user did."),
    Parameter("action", "Only this.", {"enum": audit.ACTIONS}),
    Parameter("message", "Only what was done to the message with this id."),
    "tenant",
    "days",
    "before",
    "limit",
)
def audit_log() -> list[audit.AuditEntry]:
    """Who did what, to which message or entry, and when. Newest first."""
    return audit.search(actor(), _query())


def _query() -> audit.AuditQuery:
    text, name, action, message, tenant, before = (
        request.args.get(field, "") for field in ("q", "actor", "action", "message", "tenant", "before")
    )
    since = time.time() - number_from("days", 1, MOST_DAYS) * 86400 if "days" in request.args else 0
    return audit.AuditQuery(text, name, action, message, tenant, since, before, row_limit())
