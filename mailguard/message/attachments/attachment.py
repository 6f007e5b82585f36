"""What is known of one file in a message."""

from typing import NamedTuple

from mailguard.message.mime.unread import Problem


class Attachment(NamedTuple):
    """A part of a message, or a member of an archive at any depth."""

    name: str
    """As it would be saved, without a folder. Empty if it has none."""
    types: tuple[str, ...] = ()
    """The media types of its content, whatever the message declares. Empty if the content is not known."""
    extensions: tuple[str, ...] = ()
    """The extensions that such content usually has, in lower case and without the dot."""
    problem: Problem = ""


def saved_name(name: str) -> str:
    """Windows drops the dots and blanks at the end of a name, and shows no control characters."""
    shown = "".join(filter(str.isprintable, name.partition("\0")[0]))
    return shown.replace("\\", "/").rstrip("./ ").rpartition("/")[2].strip()[-255:]
