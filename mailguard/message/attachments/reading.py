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
    """Returns whether `read_files` has any slow ones left. If not, it has been done."""
    if not (has_slow_ones := files_of(message).open_quick_ones()):
        read_files(message)
    return has_slow_ones


def read_files(message: ParsedMessage) -> None:
    """Doing it again changes nothing."""
    if must_wait(message):
        message.add_texts(map(Text, files_of(message).open()))
