"""A reader is somebody's language and time zone. Everything that users read is worded through one."""

import contextlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from gettext import NullTranslations
from pathlib import Path
from typing import TYPE_CHECKING

from mailguard.config import Config
from mailguard.config.console import SelfServiceSettings
from mailguard.config.cutoffs import settings_over
from mailguard.config.languages import ENGLISH, TimeZone, broadening, is_among, language_files
from mailguard.config.people import RecipientSettings

if TYPE_CHECKING:
    from babel import Locale

Moment = datetime | float


def N_(message: str) -> str:
    """Marks a constant for translation. `Reader.gettext` translates it when it is shown."""
    return message


class Reader:
    """Placeholders are written `%(name)s`, and a percent sign `%%`. What comes back is plain text."""

    def __init__(self, language: str = ENGLISH, zone: tzinfo | None = None, folder: Path | None = None):
        self.language = language
        """As `lang` and Content-Language have it."""
        self.zone = zone
        """None for the host's."""
        self._folder = folder

    def gettext(self, message: str, /, **values: object) -> str:
        return self.pattern(message) % values

    def ngettext(self, singular: str, plural: str, num: int, /, **values: object) -> str:
        """The count is the placeholder `num`."""
        return self.plural_pattern(singular, plural, num) % {"num": num, **values}

    def pattern(self, message: str) -> str:
        found = (file.gettext(message) for file in self._translations if message)
        return next(filter(None, found), message)

    def plural_pattern(self, singular: str, plural: str, num: int) -> str:
        found = (file.ngettext(singular, plural, num) for file in self._translations)
        return next(filter(None, found), singular if num == 1 else plural)

    def date(self, moment: Moment) -> str:
        from babel.dates import format_date

        return format_date(_local(moment, self.zone).date(), "long", self.locale)

    def datetime(self, moment: Moment) -> str:
        """With the zone."""
        from babel.dates import format_date, format_time

        local = _local(moment, self.zone)
        zone = local.tzname() or ""
        day = format_date(local.date(), "medium", self.locale)
        hour = format_time(local.time(), "short", locale=self.locale)
        return f"{day} {hour} {zone if zone.isalpha() else 'UTC' + zone}".replace("\u202f", " ")

    @cached_property
    def locale(self) -> "Locale":
        from babel import Locale, UnknownLocaleError

        for tag in broadening(self.language):
            with contextlib.suppress(UnknownLocaleError):
                return Locale.parse(tag, sep="-")
        return Locale(ENGLISH)

    @cached_property
    def _translations(self) -> tuple[NullTranslations, ...]:
        from mailguard.languages.catalogues import translations

        return translations(broadening(self.language), self._folder)


def _local(moment: Moment, zone: tzinfo | None) -> datetime:
    return (moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)).astimezone(zone)


def reader_for(
    config: Config, person: str = "", language: str = "", time_zone: str = "", browser: Iterable[str] = ()
) -> Reader:
    """By the person's choice, then their browser's languages, best first, then the nearest setting."""
    site = config.self_service
    nearest_first: list[RecipientSettings | SelfServiceSettings] = [
        *reversed(settings_over(person, config)),
        site,
    ]
    offered = language_files(site.translations)
    wishes = (language, *browser, *(str(own.language) for own in nearest_first if own.language))
    tag = next((broadening(wish)[0] for wish in wishes if is_among(wish, offered)), ENGLISH)
    zones = _known_zones([time_zone, *(str(own.time_zone) for own in nearest_first if own.time_zone)])
    return Reader(tag, next(zones, None), site.translations)


def _known_zones(names: Iterable[str]) -> Iterator[tzinfo]:
    """Another host, with a newer list of zones, may have stored a choice."""
    for name in filter(None, names):
        with contextlib.suppress(ValueError):
            yield TimeZone(name).zone


def language_names(config: Config) -> dict[str, str]:
    """Each language that can be chosen, with its name in itself."""
    tags = sorted(language_files(config.self_service.translations))
    names = {tag: Reader(tag).locale.display_name or tag for tag in tags}
    return {tag: name[0].upper() + name[1:] for tag, name in names.items()}


def zone_names() -> list[str]:
    """Each time zone that a page offers."""
    from zoneinfo import available_timezones

    return ["UTC", *sorted(name for name in available_timezones() if "/" in name and name[:4] != "Etc/")]
