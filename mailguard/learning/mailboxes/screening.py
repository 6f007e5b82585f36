"""Keeps from a labelled mailbox's lessons whatever the mailbox itself marks as something else."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from mailguard.config.sources import FollowingSettings
from mailguard.core.faults import log_skipped
from mailguard.core.verdict import Label
from mailguard.learning.mailboxes.account import Roles
from mailguard.learning.mailboxes.folders import (
    Skipped,
    flags_of,
    keyword_letters,
    marks_of,
    placed_by_recall,
)
from mailguard.learning.mailboxes.reader import Message
from mailguard.message.headers.fields import decode_field, fields_of

_LABELS_FIELD = b"X-Gmail-Labels:"
_HEAD_BYTES = 4096
_LABEL = re.compile(r'\s*(?:"([^"]*)"|([^,]+))')
# Takeout translates Gmail's own labels. Where they are in English, spam always has the label Spam.
_ENGLISH = {"inbox", "archived", "sent", "opened", "unread", "starred", "important"}
_TRASH = {"trash", "bin"}
# In another language, any label might be its word for spam, unless the message is in the inbox or archived.
# fmt: off
_INBOX_OR_ARCHIVED = {
    "posteingang", "archiviert", "boîte de réception", "archivés", "recibidos", "archivados",
    "posta in arrivo", "archiviati", "caixa de entrada", "arquivadas", "входящие", "受信トレイ", "收件箱",
}
# fmt: on


class _Keywords:
    def __init__(self) -> None:
        self._letters: dict[str, dict[str, bytes]] = {}

    def of(self, file: str) -> list[bytes]:
        flags = flags_of(file)
        if flags == flags.upper():
            return []
        folder = os.path.join(os.path.dirname(file), os.pardir)
        if folder not in self._letters:
            self._letters[folder] = {}
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.close, directory := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                self._letters[folder] = keyword_letters(directory)
        return [keyword for letter, keyword in self._letters[folder].items() if letter in flags]


def without_recalled(messages: Iterable[Message], label: Label) -> Iterator[Message]:
    """Without those that a recall, or its undoing, has put in a Maildir of this label."""
    keywords = _Keywords()
    yield from (message for message in messages if placed_by_recall(keywords.of(message.source)) != label)


class HamScreen:
    def __init__(self, settings: FollowingSettings, skipped: Skipped) -> None:
        self._roles, self._skipped = Roles(settings), skipped
        self._keywords = _Keywords()

    def passed(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            try:
                reason = self._by_keyword(message.source) or self._by_gmail_labels(message.raw)
            except Exception as error:
                log_skipped(message.source, error)
                continue
            if reason:
                self._skipped(message.source, f"not learned as ham: {reason}")
            else:
                yield message

    def _by_keyword(self, file: str) -> str | None:
        return "it has the keyword Junk" if "spam" in marks_of(self._keywords.of(file)) else None

    def _by_gmail_labels(self, raw: bytes) -> str | None:
        if raw.find(_LABELS_FIELD, 0, _HEAD_BYTES) < 0:
            return None
        named = dict(reversed(fields_of(raw)))
        text = decode_field(named.get(b"x-gmail-labels", b"")).decode(errors="replace").strip()
        labels = [(quoted or bare).strip() for quoted, bare in _LABEL.findall(text)]
        for label in labels:
            if self._roles.of(label) == "junk" or label.casefold() in ("spam", *_TRASH):
                return f"Gmail has it in {label}"
        is_good = any(
            label.casefold() in _ENGLISH | _INBOX_OR_ARCHIVED or self._roles.of(label) == "kept"
            for label in labels
        )
        if labels and not is_good:
            return f"none of its Gmail labels ({text[:200]}) is the inbox or in following.ham_folders"
        return None
