"""Greylisting, and limits on outgoing mail."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section

_Limit = Annotated[int, Meta(ge=1, le=10**9)]


class GreylistSettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Have strangers whose mail is doubtful try again later.")] = (
        False
    )
    delay_seconds: Annotated[
        float, Meta(gt=0, le=7200, description="How long after the first attempt a retry is taken.")
    ] = 300


class OutboundSettings(Section, frozen=True):
    recipients_per_hour: Annotated[
        _Limit | None, Meta(description="Defer a login's mail past this many recipients in an hour.")
    ] = None
    suspend_after_spam: Annotated[
        _Limit | None,
        Meta(description="Suspend a login after this many spam messages in a day, and tell the postmaster."),
    ] = None

    @property
    def has_limits(self) -> bool:
        return bool(self.recipients_per_hour or self.suspend_after_spam)
