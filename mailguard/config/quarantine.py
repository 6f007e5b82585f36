"""How long mail is held."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section


class QuarantineSettings(Section, frozen=True):
    days: Annotated[
        int, Meta(ge=1, le=3650, description="How long a message is held before it is deleted.")
    ] = 30
