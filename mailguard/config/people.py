"""Who is who: recipients with settings of their own, and senders that we know."""

import re
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network
from typing import Annotated

from msgspec import Meta, field

from mailguard.config.aliases import Aliases, bare_domain, parse_name, whole_domain
from mailguard.config.filter import Cutoff
from mailguard.config.languages import Language, TimeZone
from mailguard.config.section import Section
from mailguard.config.server import Domain
from mailguard.core.addresses import domain_of, parse_network, readable, without_detail
from mailguard.core.verdict import Harshest

_TOP_LEVEL = re.compile(r"\*?\.[^.*]+\.?")  # .example or *.example
_LOCAL_PART = re.compile(r'[^ <>*,"]*|"(?:[^"\\]|\\.)+"')


class Party:
    """A sender on an allow or deny list."""

    FORM = "a mail address, a domain, or a network such as 192.0.2.0/24"

    def __init__(self, text: str) -> None:
        self.text = str(text).strip().lower()
        self.network: IPv4Network | IPv6Network | None = None
        self.names: set[str] = set()
        """The canonical domain, or the canonical address without its +detail."""
        bare = self.text.removeprefix("mailto:")
        local, at, domain = bare.removeprefix("*@").removeprefix("@").rpartition("@")
        is_top_level = not at and bool(_TOP_LEVEL.fullmatch(domain))
        try:
            if not at and (":" in domain or "/" in domain or domain.replace(".", "").isdigit()):
                self.network = parse_network(domain)
                return
            if not _LOCAL_PART.fullmatch(local):
                raise ValueError
            name = Domain(domain.lstrip("*.") if is_top_level else domain).name
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None
        if not (at or is_top_level or "." in name):
            raise ValueError(
                f"{domain} alone would be a whole top-level domain. Is there a comma in place of a dot or "
                f"an @? If you do mean every domain that ends in it, write .{domain}"
            )
        self.names = {without_detail(local + at + name)}

    @property
    def spelling(self) -> str:
        """The one way in which a sender is stored."""
        if self.network:
            return str(self.network)
        [name] = self.names
        return name if "." in name or "@" in name else f".{name}"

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
        Harshest | None,
        Meta(description="The harshest action for their mail. With `deliver`, spam is only ever tagged."),
    ] = None
    language: Annotated[Language | None, Meta(description="In place of `self_service.language`.")] = None
    time_zone: Annotated[TimeZone | None, Meta(description="In place of `self_service.time_zone`.")] = None


class PeopleSettings(Section, frozen=True, dict=True):
    aliases: Annotated[
        dict[str, str],
        Meta(
            description="Other addresses or login names of one person, each mapped to their main address. "
            "`@domain` maps the rest of a domain to one person, or to the same users at another `@domain`."
        ),
    ] = field(default_factory=dict)
    recipient_delimiter: Annotated[
        str,
        Meta(
            pattern=r"^[-+=._~#%&*/^!$|?]*\Z",
            description="The signs that start a detail, as in `ann+shop@example.org`: any of `+-=._` and "
            "the like, as in your mail server.",
        ),
    ] = "+"
    recipients: Annotated[
        dict[str, RecipientSettings],
        Meta(description="Settings by domain or by address. An address's go over its domain's."),
    ] = field(default_factory=dict)
    allow: Annotated[
        tuple[Party, ...],
        Meta(
            description="Senders whose mail is ham. An address or domain counts only when SPF, "
            "DKIM or DMARC vouches for the From header."
        ),
    ] = ()
    deny: Annotated[
        tuple[Party, ...], Meta(description="Senders whose mail is spam, with a score of 1.")
    ] = ()
    authentication_servers: Annotated[
        tuple[str, ...],
        Meta(
            description="Your other servers (authserv-id) whose Authentication-Results headers are believed."
        ),
    ] = ()
    reply_days: Annotated[
        int, Meta(ge=0, description="How long replies to our users' mail are recognised. 0 records nothing.")
    ] = 90

    def __post_init__(self) -> None:
        aliases, recipients = self._aliases.entries, dict[str, RecipientSettings]()
        for text, own in self.recipients.items():
            if recipients.setdefault(name := self._settings_name(text), own) != own:
                raise ValueError(f"recipients: two entries name the same person or domain, {readable(name)}")
        self.aliases.clear()
        self.aliases.update(aliases)
        self.recipients.clear()
        self.recipients.update(recipients)

    def person(self, address: str) -> str:
        """The one address under which somebody's lessons and settings are kept."""
        return self._aliases.person(address)

    @cached_property
    def server_names(self) -> frozenset[str]:
        return frozenset(name.lower() for name in self.authentication_servers)

    @cached_property
    def _aliases(self) -> Aliases:
        in_full = [name for name in map(_recipient, self.recipients) if "@" in name[1:]]
        try:
            return Aliases(self.aliases, in_full, self.recipient_delimiter)
        except ValueError as error:
            raise ValueError(f"aliases: {error}") from None

    def _settings_name(self, text: str) -> str:
        """The person or the domain that a key of `recipients` names."""
        name = _recipient(text)
        domain = whole_domain(name) or bare_domain(name)
        main = self._aliases.entries.get(name, "@")
        is_login = "@" not in name and not main.startswith("@") and domain_of(main) != domain
        if is_login or not domain:
            return self.person(name)
        if not self._aliases.has_people_in(domain):
            raise ValueError(
                f"recipients: all of {readable(domain)} is an alias, so these settings would be nobody's. "
                "Give them to the address or domain that it leads to"
            )
        return domain


def _recipient(text: str) -> str:
    try:
        return parse_name(text)
    except ValueError:
        raise ValueError(f"recipients: expected an address or a domain, not {text!r}") from None
