"""What the daemon learns from the mail that passes through it."""

from collections import Counter
from typing import Annotated

from msgspec import Meta

from mailguard.config.checks import MailAddress
from mailguard.config.section import ConflictError, Section


class LearningSettings(Section, frozen=True):
    self_start: Annotated[
        bool,
        Meta(
            description="Presume ham from correspondents and, until people have taught `filter.min_lessons` "
            "of spam, presume spam from traps and failed checks. `false` also withdraws those lessons."
        ),
    ] = True
    traps: Annotated[
        tuple[MailAddress, ...], Meta(description="Addresses that nobody uses, whose mail is presumed spam.")
    ] = ()
    daily_limit: Annotated[
        int, Meta(ge=1, le=500, description="The most presumed lessons of each class in 24 hours.")
    ] = 50
    sender_daily_limit: Annotated[
        int, Meta(ge=1, description="The most of those from one author, domain or network.")
    ] = 3
    report_spam: Annotated[
        tuple[MailAddress, ...], Meta(description="Addresses to which users forward spam, as an attachment.")
    ] = ()
    report_ham: Annotated[
        tuple[MailAddress, ...],
        Meta(description="Addresses to which users forward good mail, as an attachment."),
    ] = ()

    def __post_init__(self) -> None:
        uses = {name: set(map(str, getattr(self, name))) for name in ("traps", "report_spam", "report_ham")}
        for address, count in Counter(
            address for addresses in uses.values() for address in addresses
        ).items():
            if count > 1:
                paths = [(name,) for name in uses if address in uses[name]]
                raise ConflictError(f"{address} can have only one of these uses", *paths)
