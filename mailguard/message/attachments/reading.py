"""A message's files as the filter sees them: their text, and a list for rules. Other mail loads no more."""

from typing import TYPE_CHECKING

from mailguard.message.attachments.attachment import Attachment, saved_name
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


def attachments_of(message: ParsedMessage) -> list[Attachment]:
    """Every file, each archive before its members. A part not fully read is listed even without a name."""
    content = message.content
    read_files(message)
    listed = files_of(message).attachments() if content.files else []
    sound = {
        file.name: at for at, file in reversed(list(enumerate(listed))) if file.name and not file.problem
    }
    for encoded_name, problem in dict.fromkeys(content.unread):
        name = saved_name(encoded_name.decode(errors="replace"))
        if (at := sound.pop(name, None)) is None:
            listed.append(Attachment(name, problem=problem))
        else:
            listed[at] = listed[at]._replace(problem=problem)
    return listed
