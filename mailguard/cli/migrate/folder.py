"""rspamd's folder of settings: its modules, the scores of its symbols, and the files that are not read."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mailguard.cli.dkim.ucl import merge, read_ucl
from mailguard.core.errors import MailguardError

Settings = dict[str, Any]
_LAYERS = ("local.d", "override.d")
_MAIN_FILES = ("rspamd.conf.local", "rspamd.conf.local.override", "rspamd.conf.override")
_SCORE_FILES = ("*_group.conf", "groups.conf", "metrics.conf")
_READ = ("multimap.conf", "whitelist.conf", "rbl.conf", "dkim_signing.conf")
_SCORES = "scores do not carry over, since mailguard learns its own"
_REASONS = {
    "*.lua": "mailguard runs no Lua; see docs/guide/rules.md",
    "actions.conf": "mailguard's cutoffs are on another scale; see docs/guide/tune.md",
    **dict.fromkeys((*_SCORE_FILES, "composites.conf"), _SCORES),
    "antivirus.conf": "set checks.clamav",
    "greylist.conf": "set greylist.enabled",
    "arc.conf": "see docs/guide/signing.md",
    "rspamd.conf.*": "only its maps and DNS lists were read",
    "*": "only maps, DKIM keys and DNS lists are brought across",
}


def is_on(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on")


def is_off(settings: Settings) -> bool:
    return not is_on(settings.get("enabled", True)) or is_on(settings.get("disabled"))


def number(value: object) -> float | None:
    try:
        parsed = float(str(value))
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def sections(settings: object) -> Settings:
    members = settings.items() if isinstance(settings, dict) else ()
    return {name: value for name, value in members if isinstance(value, dict)}


class RspamdFolder:
    """A file that cannot be read is an error, since it may be the one that lowers a score."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.absolute()
        if not any((path / name).exists() for name in ("rspamd.conf", *_LAYERS)):
            raise MailguardError(f"{path}: expected rspamd's folder of settings, with rspamd.conf or local.d")
        self._variables = {"CONFDIR": str(path), "LOCAL_CONFDIR": str(path), "DBDIR": "/var/lib/rspamd"}
        self.scores: dict[str, float] = {}
        for file in sorted(path.glob("scores.d/*rbl_group.conf")):
            self._take_scores(self._read(file))
        for file in self._site_files(*_SCORE_FILES):
            self._take_scores(self._read(file))
        self.rejects_at, self.marks_at = self._threshold("reject", 15), self._threshold("add_header", 6)

    def module(self, name: str) -> Settings:
        stock = sections(self._read(self.path / "modules.d" / f"{name}.conf")).get(name, {})
        return self.site_settings(name, stock)

    def site_settings(self, name: str, base: Settings) -> Settings:
        """What local.d has is merged into `base`. A section in override.d takes the place of the whole."""
        local, override = (self._read(self.path / layer / f"{name}.conf") for layer in _LAYERS)
        settings = merge(base, local) | override
        for file in _MAIN_FILES:
            merge(settings, sections(self._read(self.path / file)).get(name, {}))
        return settings

    def other_files(self) -> Iterator[str]:
        files = [
            *self._site_files("*.conf", "*.inc"),
            *self.path.glob("rspamd.conf.*"),
            *self.path.glob("modules.local.d/*.conf"),
            *self.path.rglob("*.lua"),
        ]
        for file in sorted(file for file in files if file.name not in _READ):
            reason = next(reason for pattern, reason in _REASONS.items() if file.match(pattern))
            yield f"{file.relative_to(self.path)}: {reason}"

    def _site_files(self, *patterns: str) -> list[Path]:
        folders = (self.path / layer for layer in _LAYERS)
        return [file for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))]

    def _read(self, file: Path) -> Settings:
        return read_ucl(file, self._variables) if file.exists() else {}

    def _take_scores(self, settings: Settings) -> None:
        for name, section in sections(settings).items():
            if (score := number(section.get("weight", section.get("score")))) is not None:
                self.scores[name] = score
            self._take_scores(section)

    def _threshold(self, action: str, stock: float) -> float:
        value = self.site_settings("actions", {}).get(action)
        threshold = number(value.get("score") if isinstance(value, dict) else value)
        return threshold if threshold and threshold > 0 else stock
