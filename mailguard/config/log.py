"""How the daemon writes its log."""

from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.section import Section


class LogSettings(Section, frozen=True):
    format: Annotated[
        Literal["text", "json"], Meta(description="With `json`, the daemon logs one JSON object a line.")
    ] = "text"
