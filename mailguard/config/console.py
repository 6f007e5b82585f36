"""The web console, users' own pages, and the digest of held mail."""

from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.checks import MailAddress
from mailguard.config.section import Section

_ORIGIN = r"^(https?://[A-Za-z0-9_.:\[\]-]+/?)?\Z"


class ConsoleSettings(Section, frozen=True):
    url: Annotated[
        str,
        Meta(
            pattern=_ORIGIN,
            description="Where browsers reach the console, if not at `server.http`: for example "
            "`https://filter.example.org`, without a path. No other host name but `localhost` is answered.",
        ),
    ] = ""


class SelfServiceSettings(Section, frozen=True):
    url: Annotated[
        str,
        Meta(
            pattern=_ORIGIN,
            description="Where users' browsers reach `server.http`, without a path. Unset, `console.url`. "
            "With neither, the digest has no link and says to ask `server.postmaster`.",
        ),
    ] = ""
    digest: Annotated[
        Literal["daily", "weekly", "never"],
        Meta(
            description="How often people are told of mail that is newly held for them. Weekly is on Monday."
        ),
    ] = "daily"
    digest_hour: Annotated[int, Meta(ge=0, le=23, description="The hour of the digest, in local time.")] = 7
    link_days: Annotated[int, Meta(ge=1, le=90, description="How long a link to a user's page works.")] = 14
    shared_addresses: Annotated[
        tuple[MailAddress, ...],
        Meta(description="Lists, ticket queues and other addresses that must get no digest and no link."),
    ] = ()
