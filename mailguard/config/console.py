"""The web console, users' own pages, and the digest of held mail."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from mailguard.config.checks import MailAddress
from mailguard.config.languages import Language, TimeZone
from mailguard.config.section import Section

Organisation = Annotated[str, Meta(max_length=60, pattern=r"^[^\x00-\x1f\x7f-\x9f\u2028\u2029]*\Z")]
_ORIGIN = r"^(https?://[A-Za-z0-9_.:\[\]-]+/?)?\Z"


class OidcSettings(Section, frozen=True):
    issuer: Annotated[
        str,
        Meta(
            pattern=r"^(https?://[^\s/?#@]+[^\s?#]*)?\Z",
            description="The OpenID Connect provider at which operators sign in. It needs the extra `oidc`.",
        ),
    ] = ""
    client_id: Annotated[str, Meta(description="What the provider calls this console.")] = ""
    client_secret_file: Annotated[Path | None, Meta(description="A file that holds the client's secret.")] = (
        None
    )
    client_secret_credential: Annotated[
        str, Meta(pattern=r"^[^/]*\Z", description="Or a systemd credential that holds it.")
    ] = ""
    tls_ca: Annotated[
        Path | None, Meta(description="The authorities that vouch for the provider. Unset, the system's.")
    ] = None

    def __post_init__(self) -> None:
        needed = self.issuer, self.client_id, self.client_secret_file or self.client_secret_credential
        if any(needed) and not all(needed):
            raise ValueError("expected issuer, client_id, and client_secret_file or client_secret_credential")
        url = urlsplit(self.issuer)
        if url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("issuer: http would send the client's secret over the network in the clear")


class ConsoleSettings(Section, frozen=True):
    url: Annotated[
        str,
        Meta(
            pattern=_ORIGIN,
            description="Where browsers reach the console, if not at `server.http`: for example "
            "`https://filter.example.org`, without a path. No other host name but `localhost` is answered.",
        ),
    ] = ""
    shared_secret: Annotated[
        bool,
        Meta(
            description="Whether the secret opens the console and the API. Without it, only operators get in."
        ),
    ] = True
    oidc: OidcSettings = OidcSettings()

    def __post_init__(self) -> None:
        if self.oidc.issuer and not self.url:
            raise ValueError("oidc needs url, to which the provider sends browsers back")


class SelfServiceSettings(Section, frozen=True):
    organisation: Annotated[
        Organisation,
        Meta(description="The name on users' digests and pages. Unset, the domain of each reader's address."),
    ] = ""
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
    language: Annotated[
        Language | None,
        Meta(
            description="Of users' pages and mail, unless the person or their browser asks for another: "
            "de, en, es, fr, it, ja, nl, pl, pt, or one in `translations`. Unset, English."
        ),
    ] = None
    time_zone: Annotated[
        TimeZone | None,
        Meta(description="Of the dates that users read, unless they choose another. Unset, this host's."),
    ] = None
    translations: Annotated[
        Path | None,
        Meta(description="A folder of files such as `sv.po`, which add a language or reword a shipped one."),
    ] = None
