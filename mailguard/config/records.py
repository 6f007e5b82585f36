"""What is kept about mail that has passed, and how it is shown."""

from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.section import Section

Days = Annotated[int, Meta(ge=1, le=3650)]


class HistorySettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Record each verdict, with the text that was scored.")] = True
    days: Annotated[Days, Meta(description="How long a verdict is kept.")] = 14
    max_bytes: Annotated[
        int, Meta(ge=100_000, description="The oldest verdicts go when all together are larger than this.")
    ] = 1024 * 1024 * 1024


class QuarantineSettings(Section, frozen=True):
    days: Annotated[Days, Meta(description="How long a message is held before it is deleted.")] = 30


class ConsoleSettings(Section, frozen=True):
    url: Annotated[
        str,
        Meta(
            pattern=r"^(https?://[A-Za-z0-9_.:\[\]-]+/?)?\Z",
            description="Where browsers reach the console, if not at `server.http`: for example "
            "`https://filter.example.org`, without a path. No other host name but `localhost` is answered.",
        ),
    ] = ""


class LogSettings(Section, frozen=True):
    format: Annotated[
        Literal["text", "json"], Meta(description="With `json`, the daemon logs one JSON object a line.")
    ] = "text"
