"""Signing the site's own mail with DKIM, and sealing what it forwards with ARC."""

from functools import cached_property
from typing import Annotated

from msgspec import Meta, field

from mailguard.config.aliases import parse_name
from mailguard.config.section import ConflictError, Section
from mailguard.config.server import Domain, Network
from mailguard.core.addresses import readable

EVERY_LOGIN = "*"


class SigningSettings(Section, frozen=True, dict=True):
    domains: Annotated[
        tuple[Domain, ...],
        Meta(description="The From domains whose mail is signed. Each stands for its subdomains too."),
    ] = ()
    logins: Annotated[
        dict[str, tuple[Domain, ...]],
        Meta(
            description="Further From domains that a login may use. `@domain` stands for all the logins "
            "there, and `*` for every login."
        ),
    ] = field(default_factory=dict)
    networks: Annotated[
        tuple[Network, ...],
        Meta(description="Clients whose mail is signed without a login, for any of `domains`."),
    ] = ()
    seal: Annotated[
        Domain | None,
        Meta(description="Seal incoming mail with ARC as this one of `domains`, for when it is forwarded."),
    ] = None

    def __post_init__(self) -> None:
        for place, network in enumerate(entry.range for entry in self.networks):
            if network.prefixlen < (8 if network.version == 4 else 7):
                raise ConflictError(
                    f"all of {network} would have strangers' mail signed", ("networks", place)
                )
        if self.seal and self.seal.name not in self.names:
            raise ConflictError(f"expected {self.seal} to be one of signing.domains", ("seal",))
        if self.networks and not self.domains:
            raise ConflictError("expected signing.domains too, or nothing is signed", ("networks",))
        for login, domains in self.granted.items():
            for domain in (name for name in domains if not self.domain_for(name)):
                problem = f"{readable(login)} is given {readable(domain)}, which is not in signing.domains"
                raise ConflictError(problem, ("logins",))

    @cached_property
    def names(self) -> frozenset[str]:
        """`domains`, canonical."""
        return frozenset(domain.name for domain in self.domains)

    @cached_property
    def granted(self) -> dict[str, list[str]]:
        """`logins`, canonical."""
        granted: dict[str, list[str]] = {}
        for login, domains in self.logins.items():
            try:
                name = login if login == EVERY_LOGIN else parse_name(login)
            except ValueError:
                raise ConflictError(f"expected a login, @domain or *, not {login!r}", ("logins",)) from None
            granted.setdefault(name, []).extend(domain.name for domain in domains)
        return granted

    def domain_for(self, name: str) -> str:
        """The nearest of `domains` that a canonical name is, or lies below. Empty if there is none."""
        while name and name not in self.names:
            name = name.partition(".")[2]
        return name
