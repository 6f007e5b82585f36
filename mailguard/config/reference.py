"""The settings written out: as YAML for `config show`, and as the reference page."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import inspect as types

from mailguard.config.forms import alternatives, description, form, is_section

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

Settings may be split into `*.yaml` and `*.yml` files in a folder named after the file: `mailguard.d` beside
`mailguard.yaml`. They are read after it, sorted by name. Sections merge, and lists such as `rules` join in
that order. Any other key set in two files is refused, with both places. Hidden files and other endings, such
as `.yaml~` and `.dpkg-old`, are ignored.

| Command | Does |
|---|---|
| `mailguard config example` | Prints a short commented file to start from |
| `mailguard config check` | Says whether the config is valid, and names its files |
| `mailguard config show` | Prints every setting in force, defaults included |
| `mailguard config reference` | Prints this page |

The file is YAML, in UTF-8 or, with a byte-order mark, UTF-16. A path may start with `~`; a relative one
starts from the file's folder. Put quotes around a value that starts with punctuation, such as
`"[::1]:25"`. In the headings below, `[]` stands for each item of a list and `NAME` for a name of yours.
"""


def plain(value: Any) -> Any:
    """Settings as the dicts, lists and scalars that a file would hold. Other classes go through str()."""
    if isinstance(value, msgspec.Struct) and not hasattr(value, "FORM"):
        given = {field.encode_name: getattr(value, field.name) for field in msgspec.structs.fields(value)}
        if value.__struct_config__.omit_defaults:
            given = {name: item for name, item in given.items() if item not in (msgspec.UNSET, (), {})}
        return plain(given)
    if isinstance(value, Mapping):
        return {plain(name): plain(item) for name, item in value.items()}
    if type(value) in (tuple, list):
        return [plain(item) for item in value]
    if type(value) in (set, frozenset):
        return sorted(map(plain, value))
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def all_keys(schema: type[msgspec.Struct]) -> Iterator[str]:
    for key, section, _ in _sections("", types.type_info(schema)):
        for field in section.fields:
            yield f"{key}.{field.encode_name}".lstrip(".")


def reference_page(schema: type[msgspec.Struct]) -> str:
    lines = [_INTRODUCTION]
    for key, section, meaning in _sections("", types.type_info(schema)):
        fields = [field for field in section.fields if not all(map(is_section, alternatives(field.type)))]
        if not fields:
            continue
        lines += [f"## `{key}`" if key else "## Top level", ""]
        if meaning:
            lines += [meaning, ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|", *map(_row, fields), ""]
    return "\n".join(lines)


def _sections(
    key: str, wanted: types.Type, outer: type = object
) -> Iterator[tuple[str, types.StructType, str]]:
    """Each section at or below `key`, with its description. One that repeats `outer` is left out."""
    for kind in alternatives(wanted):
        if isinstance(kind, types.CollectionType):
            yield from _sections(f"{key}[]", kind.item_type, outer)
        elif isinstance(kind, types.DictType):
            yield from _sections(f"{key}.NAME", kind.value_type, outer)
        elif is_section(kind) and not issubclass(outer, kind.cls):
            yield key, kind, description(wanted)
            for field in kind.fields:
                yield from _sections(f"{key}.{field.encode_name}".lstrip("."), field.type, kind.cls)


def _row(field: types.Field) -> str:
    if field.required:
        default = "required"
    elif field.default_factory is not msgspec.NODEFAULT:
        # A computed default depends on the machine, so its description has to tell it.
        default = "see Meaning" if field.default_factory() else "none"
    elif field.default is msgspec.NODEFAULT or (value := plain(field.default)) in (None, "", []):
        default = "none"
    else:
        default = f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"
    cells = (f"`{field.encode_name}`", form(field.type), default, description(field.type))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
