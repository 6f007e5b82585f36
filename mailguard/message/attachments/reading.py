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
    return bool(message.content.files) and (files_of(message).is_pending or has_pictures_to_read(message))


def has_pictures_to_read(message: ParsedMessage) -> bool:
    """Known once its files are open."""
    return bool(message.files and message.files.to_letter)


def read_quick_files(message: ParsedMessage) -> bool:
    """Read the files that are quick. Returns whether any slow ones are left for `open_files`."""
    if not (has_slow_files := files_of(message).open_quick_files()):
        open_files(message)
    return has_slow_files


def open_files(message: ParsedMessage) -> None:
    """All of `read_files` but the text in pictures, which takes far longer."""
    if (files := files_of(message)).is_pending:
        message.add_texts(map(Text, files.open()))
        files.choose_pictures(message.texts)


def read_files(message: ParsedMessage) -> None:
    """Add what the files say to the message's text. Calling it again changes nothing."""
    if must_wait(message):
        open_files(message)
        message.add_texts(map(Text, files_of(message).read_pictures()))
