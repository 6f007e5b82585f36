import msgspec

KeyPath = tuple[str | int, ...]
"""The way from a section down to a setting: keys, and positions in a list or a mapping."""


class ConflictError(ValueError):
    """Settings that do not go together. The error gives the line of each one that was written."""

    def __init__(self, problem: str, *paths: KeyPath) -> None:
        super().__init__(problem)
        self.paths = paths


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings. Each field's `Meta(description=...)` is its text in the reference page.

    A rule across fields is a `__post_init__` that raises ValueError, or ConflictError to point at lines.

    A field of any class but bool, int, float, str and Path is built by calling that class with the text from
    the file. Its `FORM` says what it expects, it raises ValueError on anything else, and its str() is what
    `config show` prints. Such a class can be in a union only with None, but any `tuple[X, ...]` also takes
    a single X. Write choices as a Literal.
    """
