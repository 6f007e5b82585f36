"""A message as its reader would see it. It is made once, for the tokenizer, the checks and the history."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

from mailguard.message import armour
from mailguard.message.content import Text
from mailguard.message.html import EFFORT, Page, read_html
from mailguard.message.identity import digest
from mailguard.message.mime import take_apart
from mailguard.message.senders import from_addresses
from mailguard.message.unread import Guard

if TYPE_CHECKING:
    from mailguard.attachments.opened import Files
    from mailguard.message.links import Link


class ParsedMessage:
    __slots__ = (
        "_authors",
        "_digest",
        "_effort",
        "_links",
        "_plain_texts",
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

    def __init__(self, raw: bytes, subject_tag: str = "") -> None:
        """`subject_tag` is what we put before the subject of spam, and so is no part of the message."""
        self.raw, self.subject_tag = raw, subject_tag
        self.content = take_apart(raw)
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
        self.add_texts(self.content.texts)
        if self.unshown and not any(page.visible.strip() or page.addresses for page in self.pages):
            # Some clients fall back on the plain text where the page is blank.
            self._plain_texts += self.unshown
            self.texts, self.unshown = self.unshown + self.texts, []
        self.files: Files | None = None
        self._digest = b""
        self._authors: list[str] | None = None

    def add_texts(self, texts: Iterable[Text]) -> None:
        """Their words and links count as the message's own."""
        self._links = None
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
        """Once each: those of the pages, of the plain texts, and of the alternatives that are passed over."""
        if self._links is None:
            from mailguard.message.links import links_in_text, with_their_targets
            from mailguard.message.page_links import links_in_page

            texts = self._plain_texts + self.unshown
            self._links = with_their_targets(
                chain(*map(links_in_page, self.pages), *map(links_in_text, texts))
            )
        return self._links

    @property
    def linked_hosts(self) -> list[str]:
        return list(dict.fromkeys([link.host for link in self.links if link.host]))

    @property
    def digest(self) -> bytes:
        """The same for every copy of the message."""
        self._digest = self._digest or digest(self.raw, self.fields, self.subject_tag)
        return self._digest

    @property
    def authors(self) -> list[str]:
        """The addresses in From."""
        if self._authors is None:
            self._authors = from_addresses(self.fields)
        return self._authors
