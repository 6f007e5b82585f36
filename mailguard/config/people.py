"""Who is who among the recipients."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section


class PeopleSettings(Section, frozen=True):
    aliases: Annotated[
        dict[str, str],
        Meta(description="Other addresses or login names of one person, each mapped to their main address."),
    ] = {}  # noqa: RUF012

    def person(self, address: str) -> str:
        """The one address under which somebody's lessons and settings are kept."""
        plain = _plain(address)
        return _plain(next((main for alias, main in self.aliases.items() if _plain(alias) == plain), plain))


def _plain(address: str) -> str:
    local, at, domain = address.strip().lower().rpartition("@")
    return (local.partition("+")[0] or local) + at + domain
