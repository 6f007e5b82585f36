"""Finds and reads the config file, and lays command-line options over it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from mailguard.config.schema import Config
from mailguard.errors import MailguardError


def find_config_file(named: Path | None) -> Path | None:
    if named := named or (Path(text) if (text := os.environ.get("MAILGUARD_CONFIG")) else None):
        return named
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "mailguard/mailguard.yaml"
    return next((path for path in (user, Path("/etc/mailguard/mailguard.yaml")) if path.exists()), None)


def load_config(named: Path | None = None, overrides: Mapping[str, object] | None = None) -> Config:
    """The settings in force. `overrides` maps dotted keys to values as a file would give them."""
    import yaml

    file = find_config_file(named)
    tree: dict[str, Any] = (yaml.safe_load(file.read_bytes()) or {}) if file else {}
    for key, value in (overrides or {}).items():
        *parents, name = key.split(".")
        section = tree
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value
    try:
        return msgspec.convert(tree, Config, dec_hook=lambda kind, value: kind(value))
    except msgspec.ValidationError as error:
        raise MailguardError(f"{file}: {error}") from None
