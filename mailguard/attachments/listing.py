"""Every file in a message, for rules to match."""

from mailguard.attachments.attachment import Attachment
from mailguard.attachments.parts import format_of_file, names_of, uuencoded_files
from mailguard.attachments.reading import files_of, read_files
from mailguard.message.parsed import ParsedMessage

_UNSEEN_PARTS = {b"too-many-parts", b"too-deep"}


def attachments_of(message: ParsedMessage) -> list[Attachment]:
    """An archive is followed by its members."""
    content = message.content
    read_files(message)
    listed = files_of(message).attachments() if content.files else []
    for file in uuencoded_files(content):
        format = format_of_file(file)
        # These are not opened: looking for them in all mail would cost more than they are worth.
        listed.append(format.attachment(names_of(file)[0], "unreadable" if format.holds_files else ""))
    if _UNSEEN_PARTS.intersection(content.oddities):
        listed.append(Attachment("", problem="limit"))
    return listed
