"""What a setting of each type looks like, in words, for errors and the reference page alike."""

from pathlib import Path
from typing import Any

from msgspec import inspect as types

_PLAIN_FORMS: dict[type, str] = {
    types.BoolType: "true or false",
    types.IntType: "a whole number",
    types.FloatType: "a number",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def alternatives(kind: types.Type) -> list[Any]:
    """The types that a value may have, without their descriptions and without None."""
    if isinstance(kind, types.Metadata):
        return alternatives(kind.type)
    if isinstance(kind, types.UnionType):
        return [choice for member in kind.types for choice in alternatives(member)]
    return [] if isinstance(kind, types.NoneType) else [kind]


def description(kind: types.Type) -> str:
    return str((getattr(kind, "extra_json_schema", None) or {}).get("description", ""))


def is_section(kind: types.Type) -> bool:
    return isinstance(kind, types.StructType) and not hasattr(kind.cls, "FORM")


def form(kind: types.Type) -> str:
    return ", or ".join(map(_form, alternatives(kind)))


def _form(kind: Any) -> str:
    if is_section(kind):
        return "a group of `key: value` lines"
    if isinstance(kind, types.CollectionType):
        least = f" of at least {kind.min_length}" if kind.min_length else ""
        most = f" of at most {kind.max_length}" if kind.max_length else ""
        return f"a list{least}{most}, each item {form(kind.item_type)}"
    if isinstance(kind, types.DictType):
        return f"names, each with {form(kind.value_type)}"
    if isinstance(kind, types.LiteralType):
        return f"one of {', '.join(map(str, kind.values))}"
    if hasattr(kind, "cls"):
        return "a path" if kind.cls is Path else str(kind.cls.FORM)
    bounds = [
        f"{word} {bound}"
        for name, word in _BOUNDS.items()
        if (bound := getattr(kind, name, None)) is not None
    ]
    return ", ".join(filter(None, (_PLAIN_FORMS.get(type(kind), "text"), " and ".join(bounds))))
