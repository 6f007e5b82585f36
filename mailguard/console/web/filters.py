"""How the templates put values into words."""

import bisect
import re
from datetime import datetime

from flask import Flask

from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.safetext import printable
from mailguard.core.verdict import decision_sentence

_SHADES = (0.02, 0.1, 0.25, 0.5)
# Control codes, and the overrides that show text backwards.
_DECEIVING = re.compile("[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\u202d\u202e]")


def add_filters(app: Flask) -> None:
    app.jinja_env.filters.update(
        when=when, shade=shade, visible=visible, readable=readable, whom=whom, because=decision_sentence
    )


def when(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local.day} {local:%b %H:%M %Z}"


def whom(owner: str) -> str:
    """The owner of a lesson or a list entry."""
    return owner.replace(TENANT_PREFIX, "all of ") or "the whole site"


def shade(weight: float) -> str:
    level = bisect.bisect(_SHADES, abs(weight))
    return f"{'spam' if weight > 0 else 'ham'}{level}" if level else ""


def visible(text: str) -> str:
    """With its line breaks, but without control codes."""
    lines = text.replace("\t", " ").replace("\r", "").split("\n")
    return "\n".join([printable(line, len(line)) for line in lines])


def readable(text: str) -> str:
    """As `visible`, but with the wide spaces, joiners and direction marks that ordinary writing has."""
    return _DECEIVING.sub(lambda found: printable(found[0]), text)
