"""Where lessons are kept, and how many."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section
from mailguard.config.storeurl import StoreUrl


class StoreSettings(Section, frozen=True):
    url: Annotated[
        StoreUrl | None,
        Meta(description="A PostgreSQL database that several hosts share. Unset, SQLite in `state_dir`."),
    ] = None
    password_file: Annotated[Path | None, Meta(description="A file that holds the password for `url`.")] = (
        None
    )
    password_credential: Annotated[
        str,
        Meta(
            pattern=r"^[^/]*\Z",
            description="The name of a systemd credential that holds it. Outside a unit, the file is read.",
        ),
    ] = ""
    agreement: Annotated[
        bool, Meta(description="Users' lessons reach the site's model as far as others bear them out.")
    ] = True
    max_lessons: Annotated[
        int, Meta(ge=100, description="`retrain` expires the oldest lessons beyond this many, in all layers.")
    ] = 100_000
    max_words: Annotated[
        int, Meta(ge=1000, description="`retrain` expires rare old words beyond this many, in all layers.")
    ] = 10_000_000

    def __post_init__(self) -> None:
        if self.url and "password" in self.url.settings and (self.password_file or self.password_credential):
            raise ValueError("url holds a password too; take it out of the url")
