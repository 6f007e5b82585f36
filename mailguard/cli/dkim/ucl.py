"""Reads UCL, the language of rspamd's settings, as far as an import needs. Every value is text."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mailguard.cli.dkim.found import read_settings
from mailguard.core.errors import MailguardError

_TOKEN = re.compile(
    r"""(?P<skip>[^\S\n]+ | \#[^\n]* | /\*.*?\*/)
    | (?P<include>\.(?:try_)?include\b(?:\s*\([^)]*\))?)
    | (?P<sign>[][{}=:;,\n])
    | <<(?P<end>[A-Z]+)\n(?P<lines>.*?)\n(?P=end)\b
    | "(?P<double>(?:[^"\\]|\\.)*)" | '(?P<single>(?:[^'\\]|\\.)*)'
    | (?P<word>(?:\$\{\w+\}|://|[^][{}=:;,\s"'\#])+)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_BREAKS = (";", ",", "\n")
_MOST_INCLUDES = 8


def read_ucl(path: Path, variables: Mapping[str, str]) -> dict[str, Any]:
    try:
        return _Reader(path, variables, _MOST_INCLUDES).members("end")
    except RecursionError:
        raise MailguardError(f"{path}: it is nested too deeply") from None


def merge(into: dict[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in more.items():
        is_section = isinstance(value, dict) and isinstance(into.get(name), dict)
        into[name] = merge(into[name], value) if is_section else value
    return into


class _Reader:
    def __init__(self, path: Path, variables: Mapping[str, str], includes_left: int) -> None:
        self._path, self._variables, self._includes_left = path, variables, includes_left
        self._text, self._at = read_settings(path), 0
        self._kind = self._value = ""
        self._step()

    def _step(self) -> str:
        """Moves to the next token, and returns the text of the one that it leaves."""
        left, kind = self._value, "skip"
        while kind == "skip":
            if self._at == len(self._text):
                self._kind = "end"
                return left
            if not (token := _TOKEN.match(self._text, self._at)):
                raise self._error()
            self._at, kind = token.end(), token.lastgroup or ""
        value = token[kind] if token else ""
        if kind == "double":
            value = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value)
        self._value = re.sub(
            r"\$\{(\w+)\}|\$([A-Z_]+)", lambda use: self._variables.get(use[1] or use[2], use[0]), value
        )
        self._kind = value if kind == "sign" else "include" if kind == "include" else "text"
        return left

    def _skip(self, *kinds: str) -> None:
        while self._kind in kinds:
            self._step()

    def _error(self) -> MailguardError:
        # The line is not quoted, since it may hold a key.
        line = self._text.count("\n", 0, max(self._at - 1, 0)) + 1
        return MailguardError(f"{self._path}, line {line}: this is not in the form of rspamd's settings")

    def members(self, closer: str) -> dict[str, Any]:
        members: dict[str, Any] = {}
        self._skip(*_BREAKS)
        while self._kind != closer:
            if self._kind == "include":
                self._step()
                merge(members, self._included(self._step()))
            elif self._kind == "text":
                merge(members, {self._step(): self._member()})
            elif self._kind == "{":
                merge(members, self._item())
            else:
                raise self._error()
            self._skip(*_BREAKS)
        self._step()
        return members

    def _member(self) -> Any:
        is_assigned = self._kind in ("=", ":")
        self._skip("=", ":", "\n")
        item = self._item()
        if isinstance(item, str) and not is_assigned and self._kind in ("{", "text"):
            return {item: self._member()}  # As in: domain "example.org" { … }
        return item

    def _item(self) -> Any:
        if (kind := self._kind) not in ("text", "{", "["):
            raise self._error()
        text = self._step()
        if kind != "[":
            return text if kind == "text" else self.members("}")
        items = []
        self._skip(*_BREAKS)
        while self._kind != "]":
            items.append(self._item())
            self._skip(*_BREAKS)
        self._step()
        return items

    def _included(self, pattern: str) -> dict[str, Any]:
        if not self._includes_left:
            raise MailguardError(f"{self._path}: its includes go round in a loop")
        members: dict[str, Any] = {}
        for name in sorted(glob.glob(pattern, root_dir=self._path.parent)):
            reader = _Reader(self._path.parent / name, self._variables, self._includes_left - 1)
            merge(members, reader.members("end"))
        return members
