import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings. Each field's `Meta(description=...)` is its text in the reference page.

    A rule across fields is a `__post_init__` that raises ValueError. A field of any class but bool, int,
    float, str and Path is built by calling that class with the text from the file. Its `FORM` says what it
    expects, it raises ValueError on anything else, and its str() is what `config show` prints.
    """
