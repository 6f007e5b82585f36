"""Who is who: recipients with settings of their own, and senders that we know."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated

from msgspec import Meta, field

from mailguard.config.filter import Cutoff
from mailguard.config.section import Section
from mailguard.config.server import Domain
from mailguard.verdict import Action


class Party:
    """A sender on an allow or deny list."""

    FORM = "a mail address, a domain, or a network such as 192.0.2.0/24"

    def __init__(self, text: str) -> None:
        self.text = str(text).strip().lower()
        self.network: IPv4Network | IPv6Network | None = None
        self.names: set[str] = set()
        """The address or domain, in Unicode and in ASCII."""
        local, at, domain = self.text.removeprefix("*@").removeprefix("@").rpartition("@")
        try:
            if not at and (":" in domain or "/" in domain or domain.replace(".", "").isdigit()):
                self.network = ip_network(domain)
            elif any(char in local for char in ' <>*,"'):
                raise ValueError
            else:
                self.names = {plain_address(local + at + name.decode()) for name in Domain(domain).spellings}
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None

    def __str__(self) -> str:
        return self.text


class RecipientSettings(Section, frozen=True):
    spam_above: Annotated[Cutoff | None, Meta(description="In place of `filter.spam_above`.")] = None
    ham_below: Annotated[Cutoff | None, Meta(description="In place of `filter.ham_below`.")] = None
    quarantine_above: Annotated[Cutoff | None, Meta(description="In place of `filter.quarantine_above`.")] = (
        None
    )
    reject_above: Annotated[Cutoff | None, Meta(description="In place of `filter.reject_above`.")] = None
    at_most: Annotated[
        Action | None,
        Meta(description="The harshest action for their mail. With `deliver`, spam is only ever tagged."),
    ] = None


class PeopleSettings(Section, frozen=True):
    aliases: Annotated[
        dict[str, str],
        Meta(description="Other addresses or login names of one person, each mapped to their main address."),
    ] = field(default_factory=dict)
    recipients: Annotated[
        dict[str, RecipientSettings],
        Meta(description="Settings by domain or by address. An address's go over its domain's."),
    ] = field(default_factory=dict)
    allow: Annotated[
        tuple[Party, ...],
        Meta(
            description="Senders whose mail is ham. An address or domain counts only when one of "
            "`authentication_servers` has vouched for the From header."
        ),
    ] = ()
    deny: Annotated[
        tuple[Party, ...], Meta(description="Senders whose mail is spam, with a score of 1.")
    ] = ()
    authentication_servers: Annotated[
        tuple[str, ...],
        Meta(description="The names (authserv-id) whose Authentication-Results headers are believed."),
    ] = ()
    reply_days: Annotated[
        int, Meta(ge=0, description="How long replies to our users' mail are recognised. 0 records nothing.")
    ] = 90

    def __post_init__(self) -> None:
        aliases = {plain_address(alias): plain_address(main) for alias, main in self.aliases.items()}
        self.aliases.clear()
        self.aliases.update(aliases)
        for alias, main in aliases.items():
            # The empty name is the site's, so such a person's lessons would be everybody's.
            if not (alias and main):
                raise ValueError(f"aliases: expected an address on each side of {alias}: {main}".rstrip())
            if aliases.get(main, main) != main:
                raise ValueError(f"aliases: {alias} leads to {main}, which is itself an alias")
        recipients = {self.person(name.removeprefix("@")): own for name, own in self.recipients.items()}
        if len(recipients) < len(self.recipients):
            raise ValueError("recipients: two entries name the same person or domain")
        self.recipients.clear()
        self.recipients.update(recipients)
        if any(party.names for party in self.allow) and not self.authentication_servers:
            raise ValueError(
                "allow: senders can be forged, so addresses and domains need authentication_servers"
            )

    def person(self, address: str) -> str:
        """The one address under which somebody's lessons and settings are kept."""
        plain = plain_address(address)
        return self.aliases.get(plain, plain)


def plain_address(address: str) -> str:
    local, at, domain = address.strip().strip("<>").lower().rpartition("@")
    local = local.strip('"')
    return (local.partition("+")[0] or local) + at + domain.removesuffix(".")
