"""What is known of one file in a message."""

import re
from typing import Literal, NamedTuple

from mailguard.message.mime.unread import Problem

Act = Literal["", "active", "password-page", "script-page", "disguised-program"]
"""A page is only `active` if its script or form is of a kind that honest pages have. The rest are signs."""

# To NTFS, a.js::$DATA is a.js itself.
_MAIN_STREAM = re.compile(r"(?i):{1,2}\$DATA\Z")


class Conduct(NamedTuple):
    """What a file would do if it were opened."""

    act: Act = ""
    sealed_for: str = ""
    """The host to which a page posts the encrypted message that it carries, as secure mail does."""


class Attachment(NamedTuple):
    """A part of a message, or a member of an archive at any depth."""

    name: str
    """As it would be saved, without a folder. Empty if it has none."""
    types: tuple[str, ...] = ()
    """The media types of its content, whatever the message declares. Empty if the content is not known."""
    extensions: tuple[str, ...] = ()
    """The extensions that such content usually has, in lower case and without the dot."""
    problem: Problem = ""
    conduct: Conduct = Conduct()


def saved_name(name: str) -> str:
    """Windows drops the dots and blanks at the end of a name, and shows no control characters."""
    shown = "".join(filter(str.isprintable, name.partition("\0")[0]))
    path = _MAIN_STREAM.sub("", shown.replace("\\", "/").rstrip("./ "))
    return path.rstrip("./ ").rpartition("/")[2].strip()[-255:]
