"""Looks for any number of expressions in one pass over a text."""

from collections.abc import Iterable, Sequence

import re2

_SET_BYTES = 16 * 1024 * 1024
"""The most that RE2 may take for a set's program and cache. Any one valid expression fits in it."""


class Search:
    """Each expression comes with bits, which are set in the answer if it is found."""

    def __init__(self, expressions: dict[str, int]) -> None:
        self._sets = _compiled(list(expressions.items()))

    def found_in(self, texts: Iterable[bytes]) -> int:
        found = 0
        for text in texts:
            for compiled, bits in self._sets:
                for place in compiled.Match(text) or ():
                    found |= bits[place]
        return found


def _compiled(expressions: Sequence[tuple[str, int]]) -> list[tuple[re2.Set, list[int]]]:
    """As few sets as will hold them."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, _SET_BYTES
    compiled = re2.Set.SearchSet(options)
    for expression, _ in expressions:
        compiled.Add(expression)
    try:
        compiled.Compile()
    except re2.error:
        if not (half := len(expressions) // 2):
            raise
        return _compiled(expressions[:half]) + _compiled(expressions[half:])
    return [(compiled, [bits for _, bits in expressions])]
