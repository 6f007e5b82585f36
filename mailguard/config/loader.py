"""Finds and reads the config file, and lays command-line options over it."""

import os
from collections.abc import Mapping
from pathlib import Path

from mailguard.config.convert import convert
from mailguard.config.folder import folder_of, read_config
from mailguard.config.nodes import Node
from mailguard.config.schema import Config
from mailguard.core.errors import MailguardError

SYSTEM_FILE = Path("/etc/mailguard/mailguard.yaml")
# An option for one of these also takes the place of the file's choice of the other.
_EXCLUSIVE = {"server.relay": "server.maildir", "server.maildir": "server.relay"}


def find_config_file(named: Path | None) -> Path | None:
    if named := named or (Path(text) if (text := os.environ.get("MAILGUARD_CONFIG")) else None):
        return Path(os.path.expanduser(named))
    user = Path(
        os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "mailguard/mailguard.yaml"
    )
    # Under sudo, HOME may be one that this user cannot enter; a system file that is shut away is an error.
    # So is a folder without its main file, which must not be passed over for the defaults.
    if os.path.exists(user) or os.path.isdir(folder_of(user)):
        return user
    try:
        return SYSTEM_FILE if SYSTEM_FILE.exists() or folder_of(SYSTEM_FILE).is_dir() else None
    except PermissionError:
        return SYSTEM_FILE


def load_config(named: Path | None = None, overrides: Mapping[str, object] | None = None) -> Config:
    """The settings in force. `overrides` maps dotted keys to values as a file would give them.

    An override of None puts the key back to its default.
    """
    root = read_config(file) if (file := find_config_file(named)) else Node(None)
    overrides = dict(overrides or {})
    for key, other in _EXCLUSIVE.items():
        if overrides.get(key) is not None and overrides.setdefault(other, None) is not None:
            raise MailguardError("--relay and --maildir exclude each other; give one of them")
    for key, value in overrides.items():
        _override(root, key.split("."), value)
    return convert(root, Config)


def _override(section: Node, names: list[str], value: object) -> None:
    if section.value is None:
        section.value = {}
    if not isinstance(section.value, dict):
        return  # The file is wrong here, which converting it will say.
    name, *deeper = names
    if deeper:
        _override(section.value.setdefault(name, Node(None)), deeper, value)
    elif value is None:
        section.value.pop(name, None)
    else:
        section.value[name] = _option_node(value)


def _option_node(value: object) -> Node:
    if isinstance(value, Mapping):
        return Node({str(name): _option_node(item) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return Node([_option_node(item) for item in value])
    return Node(None if value is None else str(value))
