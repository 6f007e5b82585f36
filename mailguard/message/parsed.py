"""A message as its reader would see it. It is made once, for the tokenizer, the checks and the history."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from mailguard.message.headers.fields import decode_field, fields_of
from mailguard.message.headers.senders import from_addresses
from mailguard.message.html.page import EFFORT, Page, read_html
from mailguard.message.identity import digest
from mailguard.message.mime import armour
from mailguard.message.mime.content import Content, Text
from mailguard.message.mime.line_ends import content_of
from mailguard.message.mime.unread import Guard, Unread

if TYPE_CHECKING:
    from mailguard.message.attachments.opened import Files
    from mailguard.message.links import Candidates, Link

Part = TypeVar("Part", Page, bytes)

_SUBJECT_BYTES = 500


class ParsedMessage:
    __slots__ = (
        "_authors",
        "_digest",
        "_effort",
        "_first_links",
        "_links",
        "_plain_texts",
        "_subject",
        "content",
        "fields",
        "files",
        "named",
        "pages",
        "raw",
        "subject_tag",
        "texts",
        "unshown",
    )

    def __init__(self, raw: bytes, subject_tag: str = "", content: Content | None = None) -> None:
        """`subject_tag` is what we put before the subject of spam, and so is no part of the message."""
        self.raw, self.subject_tag = raw, subject_tag
        self.content = content or content_of(raw)
        self.fields = self.content.fields
        self.named = self.content.named
        """The value of the first field of each name."""
        self.pages: list[Page] = []
        """One for each HTML part."""
        self.texts: list[bytes] = []
        """What each text part shows, in UTF-8. `read_files` adds what documents and QR codes say."""
        self.unshown: list[bytes] = []
        """The plain alternatives that clients pass over for a page."""
        self._plain_texts: list[bytes] = []
        self._effort = EFFORT
        self._links: list[Link] | None = None
        self._first_links: list[Link] = []
        self.add_texts(self.content.texts)
        if self.unshown and not any(page.visible.strip() or page.addresses for page in self.pages):
            # Some clients fall back on the plain text where the page is blank.
            self._plain_texts += self.unshown
            self.texts, self.unshown = self.unshown + self.texts, []
        self.files: Files | None = None
        self._digest = b""
        self._authors: list[str] | None = None
        self._subject: bytes | None = None

    def add_texts(self, texts: Iterable[Text]) -> None:
        """Their words and links count as the message's own."""
        self._links, self._first_links = None, []
        for text in texts:
            if text.is_replaced:
                self.unshown.append(text.utf8)
                continue
            shown, page = text.utf8, None
            with Guard(self.content.unread):
                if text.is_html:
                    self.pages.append(page := read_html(shown, self._effort))
                    shown, self._effort = page.visible, page.effort_left
                if shown.find(armour.BEGIN) >= 0:
                    shown = armour.without_armour(shown)
            self.texts.append(shown)
            if not page:
                self._plain_texts.append(shown)

    @property
    def links(self) -> "list[Link]":
        """Each link once: from the pages, the plain texts, and the alternatives that are passed over."""
        if self._links is None:
            self._links = self._find_links()
        return self._links

    def first_links(self, most: int) -> "list[Link]":
        """The start of `links`, without reading on for the rest."""
        if self._links is None and len(self._first_links) < most:
            self._first_links = self._find_links(most)
            if len(self._first_links) < most:
                self._links = self._first_links
        return (self._links or self._first_links)[:most]

    def _find_links(self, enough: int | None = None) -> "list[Link]":
        from mailguard.message.links import links_in_text, with_their_targets

        parts = [self._guarded(links_in_text, text) for text in self._plain_texts + self.unshown]
        if self.pages:
            from mailguard.message.html.page_links import links_in_page

            parts[:0] = [self._guarded(links_in_page, page) for page in self.pages]
        return with_their_targets(chain(*parts), enough)

    def _guarded(self, read: "Callable[[Part], Candidates]", part: Part) -> "Candidates":
        with Guard(self.content.unread):
            yield from read(part)

    @property
    def linked_hosts(self) -> list[str]:
        return list(dict.fromkeys([link.host for link in self.links if link.host]))

    @property
    def digest(self) -> bytes:
        """The same for every copy of the message."""
        self._digest = self._digest or digest(self.raw, self.fields, self.subject_tag)
        return self._digest

    @property
    def subject(self) -> bytes:
        """The start of the first subject, in UTF-8."""
        if self._subject is None:
            self._subject = decode_field(self.named.get(b"subject", b"")[:_SUBJECT_BYTES])
        return self._subject

    @property
    def authors(self) -> list[str]:
        """The addresses in From."""
        if self._authors is None:
            authors: list[str] = []
            with Guard(self.content.unread):
                authors = from_addresses(self.fields)
            self._authors = authors
        return self._authors


def as_far_as_readable(raw: bytes, subject_tag: str = "") -> ParsedMessage:
    """For showing or releasing a message, which no fault in it may prevent."""
    with Guard([]):
        return ParsedMessage(raw, subject_tag)
    return header_only(raw, subject_tag)


def header_only(raw: bytes, subject_tag: str) -> ParsedMessage:
    """For a message whose body cannot be parsed at all. That still serves the lists, DMARC and most rules."""
    content = Content(unread=[Unread(b"", "unreadable")])
    with Guard(content.unread):
        content.fields = [field for field in fields_of(raw) if field[0]]
        content.named = dict(reversed(content.fields))
    return ParsedMessage(raw, subject_tag, content)
