"""Reads the config file's structure. Values stay text, so YAML never turns `no` or `0660` into a surprise."""

import re
from pathlib import Path

import webencodings
import yaml

from mailguard.config.nodes import Node
from mailguard.core.errors import MailguardError

MAX_BYTES = 4 * 1024 * 1024
_MAX_NODES = 500_000
# Editors indent with tabs, and text pasted from a web page has no-break spaces. YAML takes neither.
_QUOTED = r'"[^"\n]*"' + r"|'[^'\n]*'"
_ODD_SPACE_OUTSIDE_QUOTES = re.compile(rf"({_QUOTED})|[\t\xa0]")
_SPACES = {"\t": "  ", "\xa0": " "}
_KEY_OR_DASH = r"[ -]*([\w.@-]+):| *-"
_RESERVED_START = r"[*@%`|>]|\[ *[*@%]"
_TEXT_AFTER_BRACKETS = r"\[.*\] *[^\s#]"
_NEEDS_QUOTES = re.compile(rf"(?:{_KEY_OR_DASH}) +(?:{_RESERVED_START}|{_TEXT_AFTER_BRACKETS})")


def read_yaml(file: Path) -> Node:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise MailguardError(f"{file}: cannot read the config file: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise MailguardError(f"{file}: too large for a config file (over {MAX_BYTES:,} bytes)")
    # Bytes of another encoding do no harm in a comment; in a value they are refused below.
    return parse_yaml(webencodings.decode(content, "utf-8", errors="replace")[0], file)


def parse_yaml(text: str, file: Path) -> Node:
    """`file` names the text in errors."""
    text = _ODD_SPACE_OUTSIDE_QUOTES.sub(lambda found: found[1] or _SPACES[found[0]], text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return _Reader(file, text).node(root, "", root.start_mark.line + 1) if root else Node(None, file, 1)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, text, error) from None
    except yaml.YAMLError:
        raise MailguardError(f"{file}: holds control characters; save it as plain UTF-8 text") from None
    except RecursionError:
        raise MailguardError(f"{file}: nested too deeply") from None


def _syntax_error(file: Path, text: str, error: yaml.MarkedYAMLError) -> MailguardError:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    place = Node(None, file, number + 1)
    if found := _NEEDS_QUOTES.match(line):
        return place.named(found[1] or "").error('put the value in quotes, as in "[::1]:25" or "*SPAM*"')
    context = ""
    if error.context and error.context_mark:
        context = f" ({error.context} from line {error.context_mark.line + 1})"
    advice = "check colons, quotes and indentation (a tab counts as two spaces)"
    return place.error(f"not valid YAML: {error.problem}{context}; {advice}")


class _Reader:
    def __init__(self, file: Path, text: str) -> None:
        self._file, self._text, self._count = file, text, 0

    def node(self, parsed: yaml.Node, key: str, line: int) -> Node:
        node = Node(None, self._file, line)
        # Aliases let a small file stand for a vast one.
        self._count += 1
        if self._count > _MAX_NODES:
            raise node.error(f"more than {_MAX_NODES:,} values")
        node.key = key
        if not parsed.tag.startswith("tag:yaml.org,2002:"):
            raise node.error("put a value that starts with ! in quotes")
        if isinstance(parsed, yaml.MappingNode):
            node.value = self._mapping(parsed, key)
        elif isinstance(parsed, yaml.SequenceNode):
            node.value = [self.node(item, key, item.start_mark.line + 1) for item in parsed.value]
            if parsed.flow_style and len(parsed.value) == 1:
                node.bracketed = self._text[parsed.start_mark.index : parsed.end_mark.index]
        elif "\ufffd" in parsed.value:
            raise node.error("not UTF-8; save the file as UTF-8")
        elif not parsed.tag.endswith(":null"):
            node.value = parsed.value
        return node

    def _mapping(self, parsed: yaml.MappingNode, parent: str) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for parsed_name, parsed_value in parsed.value:
            name, line = parsed_name.value, parsed_name.start_mark.line + 1
            if not isinstance(name, str):
                raise Node(None, self._file, line).named(parent).error("expected a plain name as a key")
            node = self.node(parsed_value, f"{parent}.{name}" if parent else name, line)
            if name in nodes:
                raise node.error(f"already set on line {nodes[name].line}; keep one of the two")
            if name == "<<" and isinstance(node.value, dict):
                merged |= node.value
            else:
                nodes[name] = node
        return merged | nodes
