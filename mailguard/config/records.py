"""How long verdicts and the audit log are kept, and how long mail is held."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section


class HistorySettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Record each verdict, with the text that was scored.")] = True
    days: Annotated[int, Meta(ge=1, le=3650, description="How long a verdict is kept.")] = 14
    max_bytes: Annotated[
        int, Meta(ge=100_000, description="The oldest verdicts go when all together are larger than this.")
    ] = 1024 * 1024 * 1024


class QuarantineSettings(Section, frozen=True):
    days: Annotated[
        int, Meta(ge=1, le=3650, description="How long a message is held before it is deleted.")
    ] = 30


class AuditSettings(Section, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3650, description="How long an entry of the audit log is kept.")] = 365
