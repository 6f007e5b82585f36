"""Where the web console is reached."""

from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section


class ConsoleSettings(Section, frozen=True):
    url: Annotated[
        str,
        Meta(
            pattern=r"^(https?://[A-Za-z0-9_.:\[\]-]+/?)?\Z",
            description="Where browsers reach the console, if not at `server.http`: for example "
            "`https://filter.example.org`, without a path. No other host name but `localhost` is answered.",
        ),
    ] = ""
