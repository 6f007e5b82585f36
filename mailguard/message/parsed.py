"""A message as its reader would see it. It is made once, for the tokenizer, the checks and the history."""

from typing import TYPE_CHECKING

from mailguard.message import armour
from mailguard.message.html import EFFORT, Page, read_html
from mailguard.message.identity import digest
from mailguard.message.mime import take_apart
from mailguard.message.senders import from_addresses
from mailguard.message.unread import Guard

if TYPE_CHECKING:
    from mailguard.attachments.opened import Files


class ParsedMessage:
    __slots__ = (
        "_authors",
        "_digest",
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
        effort = EFFORT
        for text in self.content.texts:
            if text.is_replaced:
                self.unshown.append(text.utf8)
                continue
            shown = text.utf8
            with Guard(self.content.unread):
                if text.is_html:
                    self.pages.append(page := read_html(shown, effort))
                    shown, effort = page.visible, page.effort_left
                if shown.find(armour.BEGIN) >= 0:
                    shown = armour.without_armour(shown)
            self.texts.append(shown)
        if self.unshown and not any(page.visible.strip() or page.links for page in self.pages):
            # Some clients fall back on the plain text where the page is blank.
            self.texts, self.unshown = self.unshown + self.texts, []
        self.files: Files | None = None
        self._digest = b""
        self._authors: list[str] | None = None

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
