"""Pieces of regular expression that several modules share, and the way to join them.

`*+` and `++` never give back what they have taken. With the upper bounds, they keep hostile mail from
making a match slow.
"""


def either(*choices: bytes) -> bytes:
    """The first of these patterns that lets the whole match."""
    return b"(?:" + b"|".join(choices) + b")"


def optional(pattern: bytes) -> bytes:
    return b"(?:" + pattern + b")?"


def captured(*choices: bytes) -> bytes:
    """Like `either`, as a numbered group."""
    return b"(" + b"|".join(choices) + b")"


# RFC 5322: a field's name is printable ASCII without the colon. Its obsolete syntax allows blanks after it.
FIELD_NAME_BYTE = rb"[!-9;-~]"
COLON_AFTER_NAME = rb"[ \t]*+:"
# A line that starts with a blank goes on with the field above it.
FOLD = rb"[ \t]"
LINE_END = rb"\r?\n"
UTF8_BOM = rb"\xef\xbb\xbf"
# An mbox's line before each message, which another mbox may have quoted.
FROM_LINE_START = rb">?From "

# HTML: an attribute's value is in double quotes, in single quotes or bare. Each form is a group.
ATTRIBUTE_VALUE = either(rb'"([^"]*)', rb"'([^']*)", rb"([^\s>]*)")
