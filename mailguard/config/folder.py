"""A config that is split: mailguard.yaml, and the files in mailguard.d beside it."""

import os
from pathlib import Path

from mailguard.config.nodes import Node
from mailguard.core.errors import MailguardError


def folder_of(main: Path) -> Path:
    """It is named after the file, so that two configs in one place stay apart."""
    return main.parent / f"{main.stem}.d"


def config_files(main: Path) -> list[Path]:
    """In the order of reading."""
    folder = folder_of(main)
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return [main]
    except OSError as error:
        raise MailguardError(f"{folder}: cannot read the config folder: {error.strerror}") from None
    # Editors and package managers leave files that are hidden or have another ending.
    return [main, *(folder / name for name in names if name.endswith((".yaml", ".yml")) and name[0] != ".")]


def read_config(main: Path) -> Node:
    from mailguard.config.yamlfile import read_yaml

    root = read_yaml(main)
    for file in config_files(main)[1:]:
        root = _merged(_keys_only(root), _keys_only(read_yaml(file)))
    return root


def _keys_only(root: Node) -> Node:
    if isinstance(root.value, str | list):
        raise root.error("expected keys, such as `filter:` or `rules:`, at the top of the file")
    return root


def _merged(earlier: Node, later: Node) -> Node:
    """Sections merge and lists join. No file overrides another, so every line that is written is in force."""
    match earlier.value, later.value:
        case dict(known), dict(added):
            for name, node in added.items():
                known[name] = _merged(known[name], node) if name in known else node
        case list(items), list(more):
            items.extend(more)
            earlier.bracketed = ""
        case None, dict() | list():
            return later
        case dict() | list() | None, None:
            pass
        case _:
            raise later.error(f"already set in {earlier.place}; keep one of the two")
    return earlier
