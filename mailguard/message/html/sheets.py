"""A page's style sheets, and which of their rules apply to an element.

tinycss2 and cssselect2 parse them. The matching is done here, because it must stop when the effort is spent,
and must answer MAYBE for what depends on the reader's screen, pointer or mail program.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from cssselect2 import parser

from mailguard.message.html.css import FONT_SERVICE
from mailguard.message.html.elements import Effort, Element, TooMuch
from mailguard.message.html.styles import Declarations, declarations_in

NO, MAYBE, YES = range(3)
_MAX_SHEET_BYTES = 100_000
_BYTE_EFFORT, _STEP_EFFORT = 18, 10
_EVERY_SCREEN = ("", "all", "screen", "only screen")
_HOLD_NO_RULES = ("font-face", "page", "keyframes", "-webkit-keyframes")
_ATTRIBUTE_TESTS = {
    None: lambda value, wanted: True,
    "=": str.__eq__,
    "~=": lambda value, wanted: wanted in value.split(),
    "|=": lambda value, wanted: wanted in (value, value.partition("-")[0]),
    "^=": lambda value, wanted: wanted and value.startswith(wanted),
    "$=": lambda value, wanted: wanted and value.endswith(wanted),
    "*=": lambda value, wanted: wanted and wanted in value,
}


class StyleRule(NamedTuple):
    selector: Any
    """None if it could not be read."""
    specificity: tuple[int, ...]
    declarations: Declarations
    certainty: int


class StyleSheets:
    def __init__(self, sheets: list[tuple[bytes, str]], attributes: bytes, effort: Effort) -> None:
        """Each sheet comes with the media that it is for. `attributes` has the elements', in lower case."""
        self._attributes, self._effort = attributes, effort
        self._rules: dict[str, dict[str, list[tuple[int, StyleRule]]]] = {}
        """By a key that the element must have, and then by one that an element around it must have."""
        self._keys_within: dict[Element, frozenset[str]] = {}
        self._is_absent: dict[str, bool] = {}
        size = sum(len(source) + 20 for source, _ in sheets)
        if size > _MAX_SHEET_BYTES:
            raise TooMuch
        effort.spend(_BYTE_EFFORT * size)
        rules = [rule for source, media in sheets for rule in _parsed(source, media)]
        for order, rule in enumerate(rules):
            by_outer_key = self._rules.setdefault(_key(rule.selector), {})
            by_outer_key.setdefault(self._outer_key(rule.selector), []).append((order, rule))

    def _outer_key(self, selector: Any) -> str:
        is_within = isinstance(selector, parser.CombinedSelector) and selector.combinator in " >"
        return _key(selector.left) if is_within and not self._may_be_wrapper(selector.left) else ""

    def matching(self, element: Element) -> Iterator[tuple[tuple[int, ...], Declarations, bool]]:
        """Each rule's rank and declarations, and whether it is sure to apply. Ask about its parent first."""
        own = element.attributes
        keys = {"", element.name, *map(str.lower, (*own.classes, own.named.get("id", "")))}
        outer_keys = self._keys_within[element.parent] if element.parent else frozenset({""})
        self._keys_within[element] = outer_keys if keys <= outer_keys else outer_keys | keys
        self._effort.spend(_STEP_EFFORT + 2 * len(outer_keys))
        for key in keys & self._rules.keys():
            for outer_key in outer_keys & self._rules[key].keys():
                for order, rule in self._rules[key][outer_key]:
                    if answer := min(rule.certainty, self._match(rule.selector, element)):
                        yield (*rule.specificity, order), rule.declarations, answer == YES

    def _match(self, selector: Any, element: Element) -> int:
        self._effort.spend(_STEP_EFFORT)
        match selector:
            case parser.CompoundSelector():
                return min((self._match(part, element) for part in selector.simple_selectors), default=YES)
            case parser.CombinedSelector():
                own = self._match(selector.right, element)
                return own and min(own, self._match_context(selector.left, selector.combinator, element))
            case parser.LocalNameSelector():
                return YES if selector.lower_local_name == element.name else NO
            case parser.ClassSelector():
                self._effort.spend(len(element.attributes.classes))
                return _among(selector.class_name, element.attributes.classes)
            case parser.IDSelector():
                return _among(selector.ident, [element.attributes.named.get("id", "")])
            case parser.AttributeSelector():
                value, wanted = element.attributes.named.get(selector.lower_name), selector.value or ""
                test: Any = _ATTRIBUTE_TESTS[selector.operator]
                if value is None:
                    return NO
                self._effort.spend(len(value) // 20)
                return YES if test(value, wanted) else MAYBE * bool(test(value.lower(), wanted.lower()))
            case parser.NegationSelector():
                return YES - self._match_any(selector.selector_list, element)
            case parser.MatchesAnySelector() | parser.SpecificityAdjustmentSelector():
                return self._match_any(selector.selector_list, element)
            case parser.PseudoClassSelector(name="first-child"):
                return YES * (element.previous is None)
            case parser.PseudoClassSelector(name="root"):
                return YES * (element.parent is None)
            case parser.PseudoClassSelector(name="link" | "visited" | "any-link") if element.name != "a":
                return NO
        return MAYBE

    def _match_any(self, selectors: list[Any], element: Element) -> int:
        return max((self._match(selector.parsed_tree, element) for selector in selectors), default=MAYBE)

    def _match_context(self, selector: Any, combinator: str, element: Element) -> int:
        is_sibling = combinator in "+~"
        if self._may_be_wrapper(selector):
            return MAYBE
        best = MAYBE if is_sibling and element.name == "body" else NO
        other = element.previous if is_sibling else element.parent
        while other and best != YES:
            best = max(best, self._match(selector, other))
            if combinator in "+>":
                break
            other = other.previous if is_sibling else other.parent
        return best

    def _may_be_wrapper(self, selector: Any) -> bool:
        """Mail programs put elements of their own around a page, such as [data-ogsc] in dark mode."""
        for part in _last_parts(selector):
            if name := _name(part) or getattr(part, "lower_name", ""):
                if name not in self._is_absent:
                    self._effort.spend(len(self._attributes) // 200)
                    self._is_absent[name] = name.encode(errors="replace") not in self._attributes
                if self._is_absent[name]:
                    return True
        return False


def _among(name: str, names: list[str]) -> int:
    """Case matters in some of a browser's modes."""
    return YES if name in names else MAYBE * (name.lower() in map(str.lower, names))


def _last_parts(selector: Any) -> list[Any]:
    return list(getattr(getattr(selector, "right", selector), "simple_selectors", ()))


def _name(part: Any) -> str:
    return str(getattr(part, "class_name", "") or getattr(part, "ident", "")).lower()


def _key(selector: Any) -> str:
    """A class, id or name that every matching element has, if there is one."""
    parts = _last_parts(selector)
    keys = [*map(_name, parts), *(getattr(part, "lower_local_name", "") for part in parts)]
    return next(filter(None, keys), "")


@lru_cache(8)
def _parsed(source: bytes, media: str) -> list[StyleRule]:
    try:
        nodes = tinycss2.parse_stylesheet(source.decode(errors="replace"), True, True)
        return list(_rules(nodes, _applies_on(media)))
    except (RecursionError, ValueError) as error:
        raise TooMuch from error


def _applies_on(media: str) -> int:
    media = media.strip().lower()
    return YES if media in _EVERY_SCREEN else NO if media == "print" else MAYBE


def _rules(nodes: list[Any], certainty: int) -> Iterator[StyleRule]:
    for node in nodes if certainty else ():
        if node.type == "at-rule" and node.lower_at_keyword == "import":
            if not re.match(FONT_SERVICE, tinycss2.serialize(node.prelude)):
                raise TooMuch
        elif node.type == "at-rule" and node.content and node.lower_at_keyword not in _HOLD_NO_RULES:
            is_media = node.lower_at_keyword == "media"
            inner = _applies_on(tinycss2.serialize(node.prelude)) if is_media else MAYBE
            yield from _rules(tinycss2.parse_rule_list(node.content, True, True), min(certainty, inner))
        elif node.type == "qualified-rule":
            if any(token.type == "{} block" for token in node.content):
                raise TooMuch  # Rules within rules are not followed.
            if declarations := declarations_in(node.content):
                yield from _for_each_selector(node.prelude, declarations, certainty)


def _for_each_selector(prelude: list[Any], declarations: Declarations, certainty: int) -> Iterator[StyleRule]:
    try:
        selectors = list(parser.parse(prelude))
    except (parser.SelectorError, AttributeError, RuntimeError, TypeError):
        yield StyleRule(None, (99, 0, 0), declarations, MAYBE)
        return
    # A browser drops the whole rule if it does not know one of its pseudo-classes.
    if len(selectors) > 1 and any(token == ":" for token in prelude):
        certainty = MAYBE
    for selector in selectors:
        if selector.pseudo_element in (None, "first-line"):
            sure = MAYBE if selector.pseudo_element else certainty
            yield StyleRule(selector.parsed_tree, selector.specificity, declarations, sure)
