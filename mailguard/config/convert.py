"""Turns what was written into settings.

msgspec checks types, bounds, choices and missing keys, and builds each section. This module adds what it
lacks: reading text as the type that the schema wants, and errors that give the line.
"""

import contextlib
import math
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from mailguard.config.endpoint import Endpoint
from mailguard.config.forms import alternatives, description, form, is_section
from mailguard.config.nodes import Node
from mailguard.config.section import ConflictError, Section
from mailguard.core.errors import MailguardError

Schema = TypeVar("Schema", bound=Section)

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Some would read 010 as eight, and others as ten.
_LEADING_ZERO = r"[-+]?0[\d_]+"


def convert(root: Node, schema: type[Schema]) -> Schema:
    settings: Schema = _value(root, types.type_info(schema))
    return settings


def _value(node: Node, wanted: types.Type) -> Any:
    """Text that cannot be read as the wanted type stays text, for msgspec to refuse."""
    if node.value is None and _is_optional(wanted):
        return None
    kinds = alternatives(wanted)
    groups = [kind for kind in kinds if is_section(kind) or isinstance(kind, types.DictType)]
    lists = [kind for kind in kinds if isinstance(kind, types.CollectionType)]
    scalars = [kind for kind in kinds if kind not in groups + lists]
    if groups and (node.value is None or isinstance(node.value, dict)):
        return _section(node, groups[0]) if is_section(groups[0]) else _mapping(node, groups[0])
    if lists and not (scalars and isinstance(node.value, str)):
        return _list(node, lists[0])
    text = node.value
    if any(isinstance(kind, types.StrType) for kind in scalars):
        text = "" if text is None else node.bracketed or text
    if not scalars or not isinstance(text, str) or "\0" in text:
        raise _mismatch(node, wanted)
    return next((value for kind in scalars if (value := _scalar(node, text, kind)) is not None), text)


def _is_optional(kind: types.Type) -> bool:
    kind = kind.type if isinstance(kind, types.Metadata) else kind
    return isinstance(kind, types.UnionType) and kind.includes_none


def _section(node: Node, kind: types.StructType) -> Any:
    fields = {field.encode_name: field for field in kind.fields}
    prefix = f"{node.key}." if node.key else ""
    values = {}
    for name, child in node.mapping.items():
        if name not in fields:
            # With no space after its colon, a key takes in its value, which may be a password.
            shown = name.partition(":")[0] + ":..." * (":" in name)
            raise child.named(prefix + shown).error(f"unknown key; {_suggestion(name, list(fields), prefix)}")
        values[name] = _value(child.named(prefix + name), fields[name].type)
    try:
        return msgspec.convert(values, kind.cls)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, ValueError):
            raise _broken_rule(node, error.__cause__) from None
        for field in msgspec.structs.fields(kind.cls):
            if (name := field.encode_name) in values and not _fits(values[name], field.type):
                raise _misfit(node.mapping[name], values[name], field.type) from None
        name = next(name for name, field in fields.items() if field.required and name not in values)
        raise node.named(prefix + name).error(f"missing; expected {form(fields[name].type)}") from None


def _fits(value: object, annotation: Any) -> bool:
    try:
        msgspec.convert(value, annotation)
    except msgspec.ValidationError:
        return False
    return True


def _misfit(node: Node, value: Any, annotation: Any) -> MailguardError:
    """Blames one item, if it can. msgspec's own error does not say which item of a mapping is wrong."""
    wanted = types.type_info(annotation)
    for kind in alternatives(wanted):
        if isinstance(kind, types.DictType) and isinstance(value, dict):
            for child, (name, item) in zip(node.children, value.items(), strict=False):
                if not _fits({name: item}, annotation):
                    return _mismatch(child, kind.value_type)
        elif isinstance(kind, types.CollectionType) and isinstance(value, list):
            for child, item in zip(node.children, value, strict=True):
                if not _fits([item] * (kind.min_length or 1), annotation):
                    return _mismatch(child, kind.item_type)
    return _mismatch(node, wanted)


def _mapping(node: Node, kind: types.DictType) -> dict[Any, Any]:
    values = {}
    for name, child in node.mapping.items():
        key = _value(Node(name, child.file, child.line).named(node.key), kind.key_type)
        values[key] = _value(child.named(f"{node.key}.{name}"), kind.value_type)
    return values


def _list(node: Node, kind: types.CollectionType) -> list[Any]:
    if isinstance(node.value, dict):
        raise node.error("expected a list; start each item with a dash and a space")
    if isinstance(node.value, str):
        if "," in node.value and not hasattr(getattr(kind.item_type, "cls", None), "HOLDS_COMMAS"):
            raise node.error("expected a list; write several values as [one, two]")
        node.value = [Node(node.value, node.file, node.line)]
    items = enumerate(node.value or [])
    return [_value(item.named(f"{node.key}[{index}]"), kind.item_type) for index, item in items]


def _scalar(node: Node, text: str, kind: Any) -> Any:
    """The text as a value of this type, or None."""
    if isinstance(kind, types.BoolType):
        return _BOOLEANS.get(text.lower())
    if isinstance(kind, types.LiteralType):
        return {str(choice): choice for choice in kind.values}.get(text)
    with contextlib.suppress(ValueError):
        if isinstance(kind, types.IntType) and not re.fullmatch(_LEADING_ZERO, text.strip()):
            return int(text)
        if isinstance(kind, types.FloatType) and math.isfinite(float(text)):
            return float(text)
    if not hasattr(kind, "cls"):
        return None
    if kind.cls is Path:
        return _path(node, text)
    if issubclass(kind.cls, Endpoint) and (socket := re.fullmatch(r"((?:lmtp:)?unix:)([^/].*)", text)):
        text = f"{socket[1]}{_path(node, socket[2])}" if node.file else text
    try:
        return kind.cls(text)
    except ValueError as error:
        # The text is not repeated, as it may hold a password.
        raise node.error(str(error) or f"expected {form(kind)}") from None


def _path(node: Node, text: str) -> Path:
    if not text:
        raise node.error("expected a path, not ''")
    if (expanded := os.path.expanduser(text)).startswith("~"):
        raise node.error(f"no home directory is known for {text.partition('/')[0]}")
    if node.file and re.match(r"\$[{A-Z]", text):
        raise node.error("environment variables are not expanded; write the path out, or use ~")
    return (node.file.parent / expanded if node.file else Path(expanded)).absolute()


def _broken_rule(section: Node, error: ValueError) -> MailguardError:
    """Names the settings that conflict, or else their section and what options and other files add to it."""
    if isinstance(error, ConflictError):
        written = [node for path in error.paths if (node := section.find(path))]
    else:
        added = [node for node in section.mapping.values() if section.file and node.file != section.file]
        written = [section, *added]
    first, *others = written or [section]
    return first.error(str(error) + "".join(f"; see also {node.key} ({node.place})" for node in others))


def _suggestion(name: str, names: list[str], prefix: str) -> str:
    from difflib import get_close_matches

    from mailguard.config.reference import all_keys
    from mailguard.config.schema import Config

    if name.isdecimal():
        return "write decimals with a point"  # Between braces, YAML reads 0,99 as 0 and a key 99.
    name = name.lower().replace("-", "_")
    # A key that is spelt right but indented wrongly belongs to another section.
    elsewhere = [key for key in all_keys(Config) if f".{key}".endswith(f".{name}") and name not in names]
    if close := elsewhere or [prefix + match for match in get_close_matches(name, names, n=1)]:
        return f"did you mean {' or '.join(close)}?" + (" Check the indentation." if elsewhere else "")
    return f"expected one of {', '.join(names)}"


def _mismatch(node: Node, wanted: types.Type) -> MailguardError:
    value, kind, hint = node.value, alternatives(wanted)[0], ""
    if not isinstance(value, str):
        found = "nothing" if value is None else "a list" if isinstance(value, list) else "a group of keys"
    elif is_section(kind) or isinstance(kind, types.DictType):
        found, hint = "text", "; a colon needs a space after it" if ":" in value else ""
    else:
        found = repr(value[:60])
        if isinstance(kind, types.FloatType) and re.fullmatch(r"\d+,\d+", value):
            hint = "; write decimals with a point"
        elif isinstance(kind, types.IntType) and re.fullmatch(_LEADING_ZERO, value):
            hint = "; leave out the leading zero"
    if isinstance(kind, types.StrType) and description(wanted):
        return node.error(f"cannot be {found}. {description(wanted)}")
    return node.error(f"expected {form(wanted)}, not {found}{hint}")
