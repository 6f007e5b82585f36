"""Adds what a message's files say to the message's text. Mail without files never loads the rest."""

from typing import TYPE_CHECKING

from mailguard.message.mime.content import Text
from mailguard.message.parsed import ParsedMessage

if TYPE_CHECKING:
    from mailguard.message.attachments.opened import Files


def files_of(message: ParsedMessage) -> "Files":
    if message.files is None:
        from mailguard.message.attachments.opened import Files

        message.files = Files(message.content)
    return message.files


def must_wait(message: ParsedMessage) -> bool:
    """Whether `read_files` would wait for another process."""
    return bool(message.content.files and files_of(message).is_pending)


def read_quick_files(message: ParsedMessage) -> bool:
    """Read the files that are quick. Returns whether any slow ones are left for `read_files`."""
    if not (has_slow_files := files_of(message).open_quick_files()):
        read_files(message)
    return has_slow_files


def read_files(message: ParsedMessage) -> None:
    """Add what the files say to the message's text. Calling it again changes nothing."""
    if must_wait(message):
        message.add_texts(map(Text, files_of(message).open()))
