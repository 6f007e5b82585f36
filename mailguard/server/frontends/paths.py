"""The loose grammar in which Postfix takes addresses. It hands them to a filter or milter as they came."""

import re

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ESCAPED = r"\\."
_LEXEME = re.compile(rf'{_QUOTED}|{_ESCAPED}|[^"\\<>() ,;]++|.')
_SPECIALS = r'"\\<>()\[\],;:'
# Scanner <scan@example.org>, with nothing in it that two parsers could read differently.
_NAMED = re.compile(rf"(?:[^{_SPECIALS}@]|{_QUOTED})*+<(?P<mailbox>[^{_SPECIALS} ]*+)> *+")
_USUAL_WORDS = re.compile(r'<[^"\\<> ]*+>[^"\\<>]*+')
_DECORATION = re.compile(r"[<>( ,;]")
_GROUP_NAME = re.compile(r'\A[^"@]*:')


def split_words(text: str) -> list[str] | None:
    """Split at spaces outside quotes and angle brackets. None if one of those is left open."""
    if _USUAL_WORDS.fullmatch(text):
        return list(filter(None, text.split(" ")))
    words, depth = [""], 0
    for lexeme in _LEXEME.findall(text):
        if lexeme in ('"', "\\"):
            return None
        if lexeme == " " and not depth:
            words.append("")
        else:
            depth = max(depth + (lexeme == "<") - (lexeme == ">"), 0)
            words[-1] += lexeme
    return None if depth else [word for word in words if word]


def path_in(word: str) -> str:
    """What to put in angle brackets for the next hop.

    Anything doubtful goes on as it came. The next hop relays for us, so it must find the very address that
    Postfix checked, and not our reading of it.
    """
    path = word[1:-1] if word[0] == "<" and word[-1] == ">" else word
    named = "<" in path and _NAMED.fullmatch(path)
    return named["mailbox"] if named else path


def mailbox_in(path: str) -> str:
    """The address without any name, comments or spaces, for lists and settings."""
    if not _DECORATION.search(path):
        return path
    # To Postfix it is a header's list of addresses, of which just one is not empty.
    members, comments = [""], 0
    for lexeme in _LEXEME.findall(path):
        if lexeme == "(" or (lexeme == ")" and comments):
            comments += 1 if lexeme == "(" else -1
        elif comments or lexeme in (" ", ">"):
            continue
        elif lexeme == "<":
            members[-1] = ""
        elif lexeme in (",", ";"):
            members[-1:] = [_GROUP_NAME.sub("", members[-1]) if lexeme == ";" else members[-1], ""]
        else:
            members[-1] += lexeme
    # A source route has commas too, and ends in the address.
    return next(filter(None, reversed(members)), "")
