"""Where lessons are kept, and how many."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section


class StoreSettings(Section, frozen=True):
    max_lessons: Annotated[
        int, Meta(ge=100, description="`retrain` expires the oldest lessons beyond this many, in all layers.")
    ] = 100_000
    max_words: Annotated[
        int, Meta(ge=1000, description="`retrain` expires rare old words beyond this many, in all layers.")
    ] = 10_000_000
