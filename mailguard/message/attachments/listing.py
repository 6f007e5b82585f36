"""Every file in a message, for rules to match."""

from mailguard.message.attachments.attachment import Attachment, saved_name
from mailguard.message.attachments.reading import files_of, read_files
from mailguard.message.parsed import ParsedMessage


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
