"""Settings as they were written, before the schema gives them a meaning."""

from pathlib import Path

from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable


class Node:
    """Text, a list, a mapping or nothing, with its place. `file` is None for a command-line option."""

    def __init__(
        self, value: "str | list[Node] | dict[str, Node] | None", file: Path | None = None, line: int = 0
    ) -> None:
        self.value, self.file, self.line = value, file, line
        self.key = ""
        """Its full name, such as `sources[0].label`."""
        self.bracketed = ""
        """The text of a list written as `[a, b]`, which may have been meant as text, like `[SPAM]`."""

    def named(self, key: str) -> "Node":
        self.key = key
        return self

    def find(self, path: tuple[str | int, ...]) -> "Node | None":
        """What was written at `path`, whose steps are keys or positions."""
        if not path:
            return self
        step = path[0]
        child = self.children[step] if isinstance(step, int) else self.mapping.get(step)
        return child.find(path[1:]) if child else None

    @property
    def children(self) -> "list[Node]":
        return self.value if isinstance(self.value, list) else list(self.mapping.values())

    @property
    def mapping(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def place(self) -> str:
        return "command-line option" if self.file is None else f"{self.file}, line {self.line}"

    def error(self, problem: str) -> MailguardError:
        return MailguardError(printable(": ".join(filter(None, (self.place, self.key, problem)))))
