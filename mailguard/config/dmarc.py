"""DMARC aggregate reports: those that come in about the site's domains, and those that it sends."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.checks import MailAddress
from mailguard.config.section import Section


class DmarcSettings(Section, frozen=True):
    report_address: Annotated[
        MailAddress | None,
        Meta(description="The `rua` address of your DMARC records. Reports to it are read, and delivered."),
    ] = None
    days: Annotated[int, Meta(ge=30, le=3650, description="How long a report that came in is kept.")] = 90
    send_reports: Annotated[
        bool, Meta(description="Send a daily report to each domain that wrote to you and asks for one.")
    ] = False
