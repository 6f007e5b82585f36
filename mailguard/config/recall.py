"""The access by which delivered mail is moved to Junk."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.endpoint import Endpoint
from mailguard.config.section import Section
from mailguard.config.sources import PLACEHOLDER


class RecallSettings(Section, frozen=True):
    imap: Annotated[
        Endpoint | None, Meta(description="The IMAP server that has the inboxes, for a master login.")
    ] = None
    doveadm: Annotated[Endpoint | None, Meta(description="Or else Dovecot's doveadm service.")] = None
    login: Annotated[str, Meta(min_length=1, description="The master login at `imap`.")] = "mailguard-recall"
    password_file: Annotated[Path | None, Meta(description="A file that holds the password.")] = None
    password_credential: Annotated[
        str,
        Meta(pattern=r"^[^/]*\Z", description="A systemd credential that holds it. Commands need the file."),
    ] = ""
    tls: Annotated[
        Literal["implicit", "starttls", "none"] | None,
        Meta(description="Unset, `none` on loopback, `starttls` on port 143 and else `implicit`."),
    ] = None
    tls_ca: Annotated[
        Path | None, Meta(description="The authorities that vouch for the server. Unset, the system's.")
    ] = None
    mailbox: Annotated[
        str, Meta(description="What the server calls a person's account. `{user}` suits system users.")
    ] = "{user}@{domain}"
    automatic: Annotated[
        bool, Meta(description="Recall a campaign once an administrator or enough users call it spam.")
    ] = False
    automatic_reports: Annotated[int, Meta(ge=1, description="How many users are enough.")] = 3

    def __post_init__(self) -> None:
        if self.imap and self.doveadm:
            raise ValueError("expected imap or doveadm, not both")
        names = set(PLACEHOLDER.findall(self.mailbox))
        if "user" not in names or names - {"user", "domain"}:
            raise ValueError("mailbox: expected {user}, with or without {domain}")
        if not (server := self.server):
            if self.automatic:
                raise ValueError("automatic needs imap or doveadm")
            return
        if server.path:
            raise ValueError("expected host:port for the server")
        if not (self.password_file or self.password_credential):
            raise ValueError("expected password_file or password_credential")
        if self.tls == "none" and not server.is_local:
            raise ValueError("tls: none would send the password over the network in the clear")
        if self.doveadm and self.encryption == "starttls":
            raise ValueError("doveadm takes tls: implicit, not starttls")

    @property
    def server(self) -> Endpoint | None:
        return self.imap or self.doveadm

    @property
    def encryption(self) -> str:
        assert self.server
        if self.server.is_local and self.server.port != 993:
            return self.tls or "none"
        return self.tls or ("starttls" if self.server.port == 143 else "implicit")
