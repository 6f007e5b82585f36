"""Settings as they were written, before the schema gives them a meaning."""

from pathlib import Path

from mailguard.errors import MailguardError
from mailguard.plumbing.safetext import printable


class Entry:
    """Text, a list, a mapping or nothing, with its place. `file` is None for a command-line option."""

    def __init__(
        self, value: "str | list[Entry] | dict[str, Entry] | None", file: Path | None = None, line: int = 0
    ) -> None:
        self.value, self.file, self.line = value, file, line
        self.bracketed = ""
        """The text of a list written as `[a, b]`, which may have been meant as text, like `[SPAM]`."""
        self.has_options = False
        """Whether command-line options were laid over this mapping."""

    def error(self, key: str, problem: str) -> MailguardError:
        place = "command-line option" if self.file is None else f"{self.file}, line {self.line}"
        return MailguardError(printable(": ".join(filter(None, (place, key, problem)))))
