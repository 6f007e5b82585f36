"""Reads the config file's structure. Values stay text, so YAML never turns `no` or `0660` into a surprise."""

import re
from pathlib import Path

import webencodings
import yaml

from mailguard.config.entries import Entry
from mailguard.errors import MailguardError

MAX_BYTES = 4 * 1024 * 1024
_MAX_ENTRIES = 500_000
# Editors indent with tabs, and text pasted from a web page has no-break spaces. YAML takes neither.
_ODD_SPACE_OUTSIDE_QUOTES = re.compile(r"""("[^"\n]*"|'[^'\n]*')|[\t\xa0]""")
_SPACES = {"\t": "  ", "\xa0": " "}
_NEEDS_QUOTES = re.compile(r"(?:[ -]*([\w.@-]+):| *-) +(?:[*@%`|>]|\[.*\] *[^\s#]|\[ *[*@%])")


def read_entries(file: Path) -> Entry:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise MailguardError(f"{file}: cannot read the config file: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise MailguardError(f"{file}: too large for a config file (over {MAX_BYTES:,} bytes)")
    # Bytes of another encoding do no harm in a comment; in a value they are refused below.
    text = webencodings.decode(content, "utf-8", errors="replace")[0]
    text = _ODD_SPACE_OUTSIDE_QUOTES.sub(lambda found: found[1] or _SPACES[found[0]], text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return _Walk(file, text).entry(root, "", root.start_mark.line + 1) if root else Entry(None, file, 1)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, text, error) from None
    except yaml.YAMLError:
        raise MailguardError(f"{file}: holds control characters; save it as plain UTF-8 text") from None
    except RecursionError:
        raise MailguardError(f"{file}: nested too deeply") from None


def _syntax_error(file: Path, text: str, error: yaml.MarkedYAMLError) -> MailguardError:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    place = Entry(None, file, number + 1)
    if found := _NEEDS_QUOTES.match(line):
        return place.error(found[1], 'put the value in quotes, as in "[::1]:25" or "*SPAM*"')
    context = ""
    if error.context and error.context_mark:
        context = f" ({error.context} from line {error.context_mark.line + 1})"
    advice = "check colons, quotes and indentation (a tab counts as two spaces)"
    return place.error("", f"not valid YAML: {error.problem}{context}; {advice}")


class _Walk:
    def __init__(self, file: Path, text: str) -> None:
        self._file, self._text, self._count = file, text, 0

    def entry(self, node: yaml.Node, key: str, line: int) -> Entry:
        entry = Entry(None, self._file, line)
        # Aliases let a small file stand for a vast one.
        self._count += 1
        if self._count > _MAX_ENTRIES:
            raise entry.error("", f"more than {_MAX_ENTRIES:,} values")
        if not node.tag.startswith("tag:yaml.org,2002:"):
            raise entry.error(key, "put a value that starts with ! in quotes")
        if isinstance(node, yaml.MappingNode):
            entry.value = self._mapping(node, key)
        elif isinstance(node, yaml.SequenceNode):
            entry.value = [self.entry(item, key, item.start_mark.line + 1) for item in node.value]
            if node.flow_style and len(node.value) == 1:
                entry.bracketed = self._text[node.start_mark.index : node.end_mark.index]
        elif "\ufffd" in node.value:
            raise entry.error(key, "not UTF-8; save the file as UTF-8")
        elif not node.tag.endswith(":null"):
            entry.value = node.value
        return entry

    def _mapping(self, node: yaml.MappingNode, parent: str) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise Entry(None, self._file, line).error(parent, "expected a plain name as a key")
            key = f"{parent}.{name}" if parent else name
            entry = self.entry(value_node, key, line)
            if name in entries:
                raise entry.error(key, f"already set on line {entries[name].line}; keep one of the two")
            if name == "<<" and isinstance(entry.value, dict):
                merged |= entry.value
            else:
                entries[name] = entry
        return merged | entries
