"""What the schema's annotations mean, for the loader and the reference page alike."""

import enum
import types
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

_PLAIN_FORMS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class Shape:
    """An annotation with its `Annotated` and `| None` taken apart."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.metas: list[msgspec.Meta] = []
        self.optional = False
        self.alternatives: list[Shape] = []
        while True:
            origin, arguments = get_origin(annotation), get_args(annotation)
            if origin is Annotated:
                self.metas += [meta for meta in arguments if isinstance(meta, msgspec.Meta)]
                annotation = arguments[0]
            elif origin in (Union, types.UnionType):
                members = [member for member in arguments if member is not type(None)]
                self.optional |= len(members) < len(arguments)
                if len(members) > 1:
                    self.alternatives = [Shape(member) for member in members]
                    break
                annotation = members[0]
            else:
                break
        self.kind: Any = origin or annotation
        self.arguments = arguments

    def meta(self, name: str) -> Any:
        return next((value for meta in self.metas if (value := getattr(meta, name)) is not None), None)

    def is_a(self, base: type) -> bool:
        return isinstance(self.kind, type) and issubclass(self.kind, base)

    @property
    def is_section(self) -> bool:
        return self.is_a(msgspec.Struct) and not hasattr(self.kind, "FORM")

    @property
    def is_list(self) -> bool:
        return self.kind in (tuple, list, set, frozenset)

    @property
    def is_mapping(self) -> bool:
        return bool(self.arguments) and hasattr(self.kind, "items")

    @property
    def item(self) -> "Shape":
        """The shape of a list's items or a mapping's values."""
        return Shape(self.arguments[1 if self.is_mapping else 0])

    @property
    def choices(self) -> dict[str, Any]:
        if self.is_a(enum.Enum):
            return {str(member.value): member for member in self.kind}
        return {str(choice): choice for choice in self.arguments} if self.kind is Literal else {}

    @property
    def form(self) -> str:
        """What is expected, in words."""
        if self.alternatives:
            return ", or ".join(alternative.form for alternative in self.alternatives)
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if self.is_section:
            return "a group of `key: value` lines"
        if self.is_list:
            return f"a list, each item {self.item.form}"
        if self.is_mapping:
            return f"names, each with {self.item.form}"
        form: str = getattr(self.kind, "FORM", None) or _PLAIN_FORMS.get(self.kind, "text")
        bounds = [
            f"{word} {self.meta(name)}" for name, word in _BOUNDS.items() if self.meta(name) is not None
        ]
        return f"{form}, {' and '.join(bounds)}" if bounds else form
