"""The second opinion by meaning."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section


class SemanticSettings(Section, frozen=True):
    model: Annotated[
        Path | None,
        Meta(
            description="A folder with a sentence-embedding model, which is asked about doubtful mail. "
            "`semantic fetch` makes one. Needs the `semantic` extra."
        ),
    ] = None
    timeout_seconds: Annotated[
        float,
        Meta(gt=0, le=30, description="How long the daemon waits for the model before the words decide."),
    ] = 1.0
