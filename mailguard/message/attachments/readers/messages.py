"""Messages, pages, calendars, S/MIME and winmail.dat, where they are no part of the message itself.

Each is made the body of a message, and so is read just as a part would be.
"""

from collections.abc import Iterator
from urllib.parse import quote

from mailguard.message.attachments.formats import kind_of
from mailguard.message.attachments.parts import content_of, names_of
from mailguard.message.attachments.readers import Finding, Later, Link, Member
from mailguard.message.mime.content import Content
from mailguard.message.mime.media import CALENDAR, HTML, MESSAGE, SIGNED, TNEF
from mailguard.message.mime.tree import take_apart
from mailguard.message.mime.unread import ProblemError
from mailguard.message.parsed import ParsedMessage

_TYPES = {
    HTML: "text/html",
    MESSAGE: "message/rfc822",
    CALENDAR: "text/calendar",
    SIGNED: "application/pkcs7-mime",
    TNEF: "application/ms-tnef",
}


def read(name: str, data: bytes) -> Iterator[Finding]:
    content_type = f"{_TYPES[kind_of(data, name)]}; name*=utf-8''{quote(name[-255:] or 'file')}"
    raw = f"Content-Type: {content_type}\nContent-Transfer-Encoding: binary\n\n".encode() + data
    content = take_apart(raw)
    _itself, *files = content.files
    for file in files:
        first, *other_names = names_of(file)
        yield Member(first, [content_of(file)], read_as=file.read_as)
        yield from (Member(other, ()) for other in other_names)
    yield Later(_text(raw, content))
    if content.unread:
        raise ProblemError(content.unread[0].problem)


def _text(raw: bytes, content: Content) -> Iterator[Finding]:
    message = ParsedMessage(raw, content=content)
    links = [link for link in message.links if link.host]
    # One for each host comes first, so that many to one host cannot crowd out another.
    yield from (Link(link.url) for link in (*{link.host: link for link in links}.values(), *links))
    yield from (text.decode(errors="replace") for text in message.texts)
