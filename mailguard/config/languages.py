"""Languages and time zones, as settings name them, and the files that hold each language."""

import re
from collections.abc import Iterable
from pathlib import Path

SHIPPED = Path(__file__).parent.parent / "languages" / "po"
ENGLISH = "en"
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)


class Language:
    FORM = "a language's code, such as de or pt-PT"

    def __init__(self, text: str) -> None:
        if not (match := _TAG.fullmatch(text)):
            raise ValueError(f"expected {self.FORM}")
        language, script, region = match.groups("")
        self.tag = "-".join(filter(None, (language.lower(), script.title(), region.upper())))

    def __str__(self) -> str:
        return self.tag

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Language) and other.tag == self.tag

    def __hash__(self) -> int:
        return hash(self.tag)


class TimeZone:
    FORM = "a time zone, such as Europe/Berlin"

    def __init__(self, text: str) -> None:
        from zoneinfo import ZoneInfo

        try:
            self.zone = ZoneInfo(text)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"expected {self.FORM}") from None

    def __str__(self) -> str:
        return self.zone.key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TimeZone) and str(other) == str(self)

    def __hash__(self) -> int:
        return hash(str(self))


def language_files(own_folder: Path | None) -> dict[str, list[Path]]:
    """By language, with the site's file first. English needs none."""
    files: dict[str, list[Path]] = {ENGLISH: []}
    for folder in filter(None, (own_folder, SHIPPED)):
        for path in sorted(folder.glob("*.po")):
            if _TAG.fullmatch(path.stem):
                files.setdefault(Language(path.stem).tag, []).append(path)
    return files


def broadening(tag: str) -> list[str]:
    """`pt-PT`, then `pt`. Nothing for text that is no language's code."""
    parts = Language(tag).tag.split("-") if _TAG.fullmatch(tag) else []
    return ["-".join(parts[:length]) for length in range(len(parts), 0, -1)]


def is_among(tag: str, languages: Iterable[str]) -> bool:
    return not set(languages).isdisjoint(broadening(tag))
