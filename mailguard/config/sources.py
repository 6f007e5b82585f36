"""The mail that `retrain` learns from."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.section import Section


class Source(Section, frozen=True):
    path: Annotated[Path, Meta(description="An mbox, a Maildir or a folder of message files.")]
    label: Annotated[Literal["spam", "ham"], Meta(description="What the mail in it is.")]
