"""Turns entries into settings, guided by the schema, and says what is wrong with those that don't fit."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from mailguard.config.endpoint import Endpoint
from mailguard.config.entries import Entry
from mailguard.config.shapes import Shape
from mailguard.errors import MailguardError

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# A leading zero is left out: some would read 010 as eight, and others as ten.
_WHOLE_NUMBER = r"[-+]?(?:0|[1-9](?:_?[0-9]){0,30})"
_NUMBER = r"[-+]?(?:[0-9]{1,30}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"


def build(entry: Entry, shape: Shape, key: str, default: Any = None) -> Any:
    if entry.value is None and shape.optional:
        return None
    if shape.alternatives:
        return _alternative(entry, shape, key)
    if shape.is_section:
        return _section(entry, shape, key, default)
    if shape.is_mapping:
        names, item = Shape(shape.arguments[0]), shape.item
        return {
            build(Entry(name, child.file, child.line), names, key): build(child, item, f"{key}.{name}")
            for name, child in _children(entry, shape, key).items()
        }
    return _list(entry, shape, key) if shape.is_list else _single_value(entry, shape, key)


def _alternative(entry: Entry, shape: Shape, key: str) -> Any:
    def structure_fits(other: Shape) -> bool:
        is_group = other.is_section or other.is_mapping
        return is_group == isinstance(entry.value, dict) and other.is_list == isinstance(entry.value, list)

    # Text takes anything, so it is tried last.
    fitting = sorted(filter(structure_fits, shape.alternatives), key=lambda other: other.kind is str)
    for alternative in fitting:
        try:
            return build(entry, alternative, key)
        except MailguardError:
            if len(fitting) == 1:
                raise
    raise _mismatch(entry, shape, key)


def _children(entry: Entry, shape: Shape, key: str) -> dict[str, Entry]:
    if entry.value is not None and not isinstance(entry.value, dict):
        raise _mismatch(entry, shape, key)
    return entry.value or {}


def _section(entry: Entry, shape: Shape, key: str, default: Any) -> Any:
    fields = {field.encode_name: field for field in msgspec.structs.fields(shape.kind)}
    values = msgspec.structs.asdict(default) if isinstance(default, shape.kind) else {}
    prefix = f"{key}." if key else ""
    for name, child in _children(entry, shape, key).items():
        if (field := fields.get(name)) is None:
            # With no space after its colon, a key takes in its value, which may be a password.
            shown = name.partition(":")[0] + ":..." * (":" in name)
            raise child.error(prefix + shown, f"unknown key; {_suggestion(name, shape, prefix)}")
        values[field.name] = build(child, Shape(field.type), prefix + name, field.default)
    for name, field in fields.items():
        if field.required and field.name not in values:
            raise entry.error(prefix + name, f"missing; expected {Shape(field.type).form}")
    try:
        return shape.kind(**values)
    except ValueError as error:
        together = " (with the command-line options)" if entry.has_options and entry.file else ""
        raise entry.error(key, f"{error}{together}") from None


def _suggestion(name: str, shape: Shape, prefix: str) -> str:
    from difflib import get_close_matches

    from mailguard.config.reference import all_keys
    from mailguard.config.schema import Config

    names = [field.encode_name for field in msgspec.structs.fields(shape.kind)]
    name = name.lower().replace("-", "_")
    # A key that is spelt right but indented wrongly belongs to another section.
    elsewhere = [key for key in all_keys(Config) if f".{key}".endswith(f".{name}") and name not in names]
    if close := elsewhere or [prefix + match for match in get_close_matches(name, names, n=1)]:
        return f"did you mean {' or '.join(close)}?" + (" Check the indentation." if elsewhere else "")
    return f"expected one of {', '.join(names)}"


def _list(entry: Entry, shape: Shape, key: str) -> Any:
    if isinstance(entry.value, dict):
        raise entry.error(key, "expected a list; start each item with a dash and a space")
    if isinstance(entry.value, str) and "," in entry.value:
        raise entry.error(key, "expected a list; write several values as [one, two]")
    items = [entry] if isinstance(entry.value, str) else entry.value or []
    if len(items) < (least := shape.meta("min_length") or 0):
        raise entry.error(key, f"expected a list of at least {least}")
    if (most := shape.meta("max_length")) is not None and len(items) > most:
        raise entry.error(key, f"expected a list of at most {most}")
    item_shape = shape.item
    return shape.kind(build(item, item_shape, f"{key}[{index}]") for index, item in enumerate(items))


def _single_value(entry: Entry, shape: Shape, key: str) -> Any:
    text = entry.value
    if shape.kind is str:
        text = "" if text is None else entry.bracketed or text
    if not isinstance(text, str) or "\0" in text:
        raise _mismatch(entry, shape, key)
    if shape.choices:
        if text not in shape.choices:
            raise _mismatch(entry, shape, key)
        return shape.choices[text]
    if shape.kind is Path:
        if not text:
            raise _mismatch(entry, shape, key)
        return _path(text, entry, key)
    if shape.kind in (bool, int, float, str):
        try:
            return msgspec.convert(_plain_value(text, shape.kind), shape.annotation)
        except msgspec.ValidationError:
            raise _mismatch(entry, shape, key) from None
    if shape.is_a(Endpoint) and entry.file and (socket := re.fullmatch(r"((?:lmtp:)?unix:)([^/].*)", text)):
        text = f"{socket[1]}{_path(socket[2], entry, key)}"
    try:
        return shape.kind(text)
    except ValueError as error:
        # The text is not repeated, as it may hold a password.
        raise entry.error(key, str(error) or f"expected {shape.form}") from None


def _plain_value(text: str, kind: type) -> object:
    """The value, or the text itself where it is not one of this kind."""
    if kind is bool:
        return _TRUTH.get(text.lower(), text)
    if kind is str:
        return text
    return kind(text) if re.fullmatch(_WHOLE_NUMBER if kind is int else _NUMBER, text.strip()) else text


def _path(text: str, entry: Entry, key: str) -> Path:
    if (expanded := os.path.expanduser(text)).startswith("~"):
        raise entry.error(key, f"no home directory is known for {text.partition('/')[0]}")
    if entry.file and re.match(r"\$[{A-Z]", text):
        raise entry.error(key, "environment variables are not expanded; write the path out, or use ~")
    return (entry.file.parent / expanded if entry.file else Path(expanded)).absolute()


def _mismatch(entry: Entry, shape: Shape, key: str) -> MailguardError:
    value, hint = entry.value, ""
    if not isinstance(value, str):
        found = "nothing" if value is None else "a list" if isinstance(value, list) else "a group of keys"
    elif shape.is_section or shape.is_mapping:
        found, hint = "text", "; a colon needs a space after it" if ":" in value else ""
    else:
        found = repr(value[:60])
        if shape.kind is float and re.fullmatch(r"\d+,\d+", value):
            hint = "; write decimals with a point"
        elif shape.kind is int and re.fullmatch(r"0\d+", value):
            hint = "; leave out the leading zero"
    if shape.kind is str and (description := shape.meta("description")):
        return entry.error(key, f"cannot be {found}. {description}")
    return entry.error(key, f"expected {shape.form}, not {found}{hint}")
