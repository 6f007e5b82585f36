"""A mail's HTML without all that can act or load, as a program: `python -m mailguard.console.web.sanitiser`.

It is a process of its own because a few kilobytes of misnested tags can cost a tree builder gigabytes.
"""

import json
import re
import resource
import sys
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import nh3
import tinycss2

_MEMORY_BYTES, _CPU_SECONDS = 512 * 1024 * 1024, 3
_MOST_OUTPUT = 16 * 1024 * 1024
_TAGS = (nh3.ALLOWED_TAGS | {"font", "big", "tfoot", "address", "section", "main"}) - {"map", "area"}
_LOOKS = (
    "style class id dir lang title alt align valign width height bgcolor color face size border "
    "cellpadding cellspacing colspan rowspan start"
)
_ATTRIBUTES = {"*": set(_LOOKS.split()), "img": {"src"}}
_STYLE_SHEET = re.compile(r"<style\b[^>]*>(.*?)</style", re.IGNORECASE | re.DOTALL)
_BODY_START = re.compile(r"<body\b", re.IGNORECASE)
_EMBEDDED_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,")
_HARMLESS_FUNCTIONS = {"rgb", "rgba", "hsl", "hsla", "calc", "min", "max", "var", "linear-gradient"}


def sanitise(html: str, pictures: dict[str, str]) -> str:
    """`pictures` has a data: URL for each Content-ID."""

    def keep(_tag: str, name: str, value: str) -> str | None:
        if name == "src":
            return value if _EMBEDDED_PICTURE.match(value) else pictures.get(unquote(value.partition(":")[2]))
        return _declarations(value) if name == "style" else value

    sheets = "".join(_rules(tinycss2.parse_stylesheet(sheet)) for sheet in _STYLE_SHEET.findall(html))
    body = nh3.clean(
        # The sanitiser drops <body>, and light text would be lost without its background.
        _BODY_START.sub('<table width="100%"><tr><td', html, count=1),
        tags=_TAGS,
        clean_content_tags={"script", "style", "title"},
        attributes=_ATTRIBUTES,
        attribute_filter=keep,
        url_schemes={"cid", "data"},
        link_rel=None,
    )
    # No style sheet may end its own element.
    return "<style>{}</style>{}".format(sheets.replace("<", "\\3c "), body)


def _rules(rules: Iterable[Any]) -> str:
    kept = []
    for rule in rules:
        if rule.type == "qualified-rule":
            kept.append(f"{tinycss2.serialize(rule.prelude)}{{{_declarations(rule.content)}}}")
        elif rule.type == "at-rule" and rule.lower_at_keyword == "media" and rule.content:
            inner = _rules(tinycss2.parse_rule_list(rule.content))
            kept.append(f"@media{tinycss2.serialize(rule.prelude)}{{{inner}}}")
    return "".join(kept)


def _declarations(block: Any) -> str:
    parsed = tinycss2.parse_blocks_contents(block)
    return ";".join(
        item.serialize() for item in parsed if item.type == "declaration" and _is_inert(item.value)
    )


def _is_inert(values: Iterable[Any]) -> bool:
    return all(
        value.lower_name in _HARMLESS_FUNCTIONS and _is_inert(value.arguments)
        if value.type == "function"
        else value.type not in ("url", "error") and not value.type.endswith("block")
        for value in values
    )


if __name__ == "__main__":
    for kind, most in (
        (resource.RLIMIT_AS, _MEMORY_BYTES),
        (resource.RLIMIT_CPU, _CPU_SECONDS),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (most, most))
    page = sanitise(*json.load(sys.stdin.buffer)).encode(errors="replace")
    if len(page) > _MOST_OUTPUT:
        sys.exit("the page is too large")
    sys.stdout.buffer.write(page)
