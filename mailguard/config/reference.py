"""The settings written out: as YAML for `config show`, and as the reference page."""

import enum
import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import FieldInfo

from mailguard.config.shapes import Shape

_INTRODUCTION = """\
# Configuration

<!-- Written by `make docs` from the schema in mailguard/config/. -->

mailguard runs without a config file. It reads the first of these that is given or exists:

1. `--config FILE`
2. `$MAILGUARD_CONFIG`
3. `$XDG_CONFIG_HOME/mailguard/mailguard.yaml` (by default under `~/.config`)
4. `/etc/mailguard/mailguard.yaml`

Command-line options override the file. An unknown key, a repeated key or a bad value is refused, with the
file, the line and what was expected.

| Command | Does |
|---|---|
| `mailguard config example` | Prints a short commented file to start from |
| `mailguard config check` | Says whether the file is valid |
| `mailguard config show` | Prints every setting in force, defaults included |
| `mailguard config reference` | Prints this page |

The file is YAML, in UTF-8 or, with a byte-order mark, UTF-16. A path may start with `~`; a relative one
starts from the file's folder. Put quotes around a value that starts with punctuation, such as
`"[::1]:25"`. In the headings below, `[]` stands for each item of a list and `NAME` for a name of yours.
"""


def plain(value: Any) -> Any:
    """Settings as the dicts, lists and scalars that a file would hold. Other classes go through str()."""
    if isinstance(value, msgspec.Struct) and not hasattr(value, "FORM"):
        return {
            field.encode_name: plain(getattr(value, field.name)) for field in msgspec.structs.fields(value)
        }
    if isinstance(value, Mapping):
        return {plain(name): plain(item) for name, item in value.items()}
    if type(value) in (tuple, list):
        return [plain(item) for item in value]
    if type(value) in (set, frozenset):
        return sorted(map(plain, value))
    if isinstance(value, enum.Enum):
        return value.value
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def all_keys(schema: type[msgspec.Struct]) -> Iterator[str]:
    for key, shape, _ in _sections("", Shape(schema), None):
        for field in msgspec.structs.fields(shape.kind):
            yield f"{key}.{field.encode_name}".lstrip(".")


def reference_page(schema: type[msgspec.Struct]) -> str:
    lines = [_INTRODUCTION]
    for key, shape, default in _sections("", Shape(schema), None):
        fields = [field for field in msgspec.structs.fields(shape.kind) if not Shape(field.type).is_section]
        if not fields:
            continue
        lines += [f"## `{key}`" if key else "## Top level", ""]
        if description := shape.meta("description"):
            lines += [description, ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        lines += [*(_row(field, default) for field in fields), ""]
    return "\n".join(lines)


def _sections(key: str, shape: Shape, default: Any) -> Iterator[tuple[str, Shape, Any]]:
    """Each section at or below `key`, with the instance that holds its defaults, if there is one."""
    for alternative in shape.alternatives:
        yield from _sections(key, alternative, None)
    if shape.is_list or shape.is_mapping:
        yield from _sections(key + ("[]" if shape.is_list else ".NAME"), shape.item, None)
    elif shape.is_section:
        yield key, shape, default
        for field in msgspec.structs.fields(shape.kind):
            yield from _sections(f"{key}.{field.encode_name}".lstrip("."), Shape(field.type), field.default)


def _row(field: FieldInfo, section_default: Any) -> str:
    shape = Shape(field.type)
    if field.default_factory is not msgspec.NODEFAULT:
        # A computed default depends on the machine, so its description has to tell it.
        is_empty = (shape.is_list or shape.is_mapping) and not field.default_factory()
        default = "none" if is_empty else "see Meaning"
    elif (value := getattr(section_default, field.name, field.default)) is msgspec.NODEFAULT:
        default = "required"
    elif (value := plain(value)) in (None, "", []):
        default = "none"
    else:
        default = f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"
    cells = (f"`{field.encode_name}`", shape.form, default, shape.meta("description") or "")
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
