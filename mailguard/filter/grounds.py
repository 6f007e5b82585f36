"""What the history is given of a judged message, so that it can be shown, taught and decided again."""

import json
import logging

import msgspec
from msgspec import Struct, structs

from mailguard.core.envelope import Envelope
from mailguard.core.faults import cause_of
from mailguard.core.verdict import MATCHED, UNJUDGED, UNPROVEN, CheckResult
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import FilterResult
from mailguard.filter.word_score import WordScore
from mailguard.message.features.passages import Passage
from mailguard.records.history.entry import Excerpt, pack_weights
from mailguard.records.history.kept import Kept
from mailguard.records.history.results import Stored, as_json, restored, stored

log = logging.getLogger(__name__)

VERSION = 1
"""Fields are stored by name, so one with a default can be added. Raise this when a meaning changes."""
_OF_RULES = (MATCHED, UNJUDGED, UNPROVEN)


class ForRecipient(Struct, omit_defaults=True):
    words: WordScore | None
    rules: list[int] = []
    """The administrator's rules that matched, by their places among the results."""


class Grounds(Struct, omit_defaults=True):
    """All that `decide()` was given, but for the settings."""

    version: int
    results: list[Stored]
    envelope: Envelope
    recipients: dict[str, ForRecipient]
    site_words: WordScore | None = None
    """For a copy that several recipients share."""

    def as_mail(self, kept: Kept) -> Mail:
        found = [result for result in map(restored, self.results) if result.check not in _OF_RULES]
        # Whether a step failed is asked by its name. One list for all keeps the order, which can decide.
        results = dict.fromkeys([result.check for result in found], ()) | {"": tuple(found)}
        return Mail(
            self.envelope, parsed=kept.as_message(), results=dict(results), _attachments=kept.attachments()
        )

    def rules_for(self, address: str) -> tuple[CheckResult, ...]:
        return tuple(restored(self.results[place]) for place in self.recipients[address].rules)


def pack_grounds(envelope: Envelope, result: FilterResult) -> str:
    recipients = {
        address: ForRecipient(
            theirs.words, [result.checks.index(rule) for rule in theirs.rules if rule.check == MATCHED]
        )
        for address, theirs in result.weighed.items()
    }
    return as_json(
        Grounds(VERSION, list(map(stored, result.checks)), envelope, recipients, result.site_words)
    )


def unpack_grounds(packed: str) -> Grounds | None:
    """None if there are none, or they are damaged or of another version."""
    try:
        grounds = msgspec.convert(json.loads(packed), Grounds)
        list(map(restored, grounds.results))
    except (ValueError, msgspec.ValidationError):
        return None
    return grounds if grounds.version == VERSION else None


class Judged(Struct):
    """References to what an excerpt is made from, so that it can be made after the client has its reply."""

    mail: Mail
    passages: list[Passage]
    weights: bytes
    """Packed at once. The scorer's arrays are then free for the next message, while still in the cache."""
    is_private: bool

    @classmethod
    def of(cls, mail: Mail, result: FilterResult) -> "Judged":
        # What our users write is kept only if it may have to be explained.
        is_private = mail.envelope.leaves and result.overall.verdict != "spam"
        weights = b""
        try:
            if result.evidence and not is_private:
                weights = pack_weights(result.evidence)
        except Exception as error:
            _log_loss(mail, error)
        return cls(
            structs.replace(mail, signed=None), result.passages if weights else [], weights, is_private
        )

    def excerpt(self) -> Excerpt | None:
        """Never raises."""
        try:
            return self._excerpt()
        except Exception as error:
            _log_loss(self.mail, error)
            return None

    def _excerpt(self) -> Excerpt:
        mail, message = self.mail, self.mail.message
        author = authenticated_author(mail)
        if self.is_private:
            return Excerpt.of(message, Kept.of_private(message, author), b"")
        files = mail.attachments if message.content.files or message.content.unread else []
        return Excerpt.of(message, Kept.of(message, author, self.passages, files), self.weights)


def _log_loss(mail: Mail, error: Exception) -> None:
    log.error("id=%s goes into the history without its text: %s", mail.envelope.id, cause_of(error))
