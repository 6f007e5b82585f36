"""Expressions in many languages, which a text file keeps by topic.

Under each [topic] are lines for RE2, as far as an empty line. Case does not count. A blank stands for any
white space, and ' for any apostrophe. Nothing is read or compiled until it is needed.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any


@cache
def phrases(book: Path, topic: str) -> Any:
    import re2

    return re2.compile(_expression(book, topic))


@cache
def topic_finder(book: Path, topics: Sequence[str]) -> Any:
    """Its `Match` tells in one pass which of the topics a text mentions, by their positions."""
    import re2

    finder = re2.Set.SearchSet()
    for topic in topics:
        finder.Add(_expression(book, topic))
    finder.Compile()
    return finder


def _expression(book: Path, topic: str) -> bytes:
    section = book.read_text("utf-8").partition(f"\n[{topic}]\n")[2]
    expression = "|".join(section.partition("\n\n")[0].splitlines())
    return ("(?i)" + expression.replace(" ", r"(?:[\s\xa0]+)").replace("'", r"['\x{2019}]")).encode()
