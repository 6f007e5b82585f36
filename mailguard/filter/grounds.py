"""What a decision rested on, as values. The history keeps this, so that the decision can be made again."""

import sys

import msgspec
from msgspec import Struct

from mailguard.core.envelope import Envelope
from mailguard.core.verdict import MATCHED, CheckResult, Effect, RuleAction
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import FilterResult
from mailguard.filter.word_score import WordScore
from mailguard.message.attachments.attachment import Attachment
from mailguard.message.headers.fields import Field
from mailguard.message.mime.content import Content
from mailguard.message.mime.unread import Problem
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history.entry import PackedGrounds

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VERSION = 2
"""Fields are stored by name, so one with a default can be added. Raise this when a meaning changes."""
_TEXT_BYTES, _HEADER_BYTES, _MOST_LISTED = 256 * 1024, 64 * 1024, 2000
_HEADLINES = (b"from", b"subject")


class Finding(Struct, omit_defaults=True):
    """A `CheckResult`, less what is only shown or scored."""

    check: str
    outcome: str
    effect: Effect = ""
    rule: str = ""
    domain: str = ""
    person: str = ""
    lean: float = 0.0
    action: RuleAction = ""

    @classmethod
    def of(cls, result: CheckResult) -> "Finding":
        return cls(*[getattr(result, name) for name in cls.__struct_fields__])

    def as_result(self) -> CheckResult:
        return CheckResult(**msgspec.structs.asdict(self))


class File(Struct, omit_defaults=True):
    name: str
    types: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    problem: Problem = ""


class ForRecipient(Struct, omit_defaults=True):
    words: WordScore | None
    rules: list[Finding] = []
    """The administrator's rules that matched."""


class Grounds(Struct, omit_defaults=True):
    """Of the message's parts, one that is None was not kept: it is private, or too large."""

    version: int
    envelope: Envelope
    size: int
    checks: dict[str, list[Finding]]
    recipients: dict[str, ForRecipient]
    site_words: WordScore | None
    """For a copy that several recipients share."""
    fields: list[Field]
    has_all_fields: bool
    """If not, it has From and Subject."""
    charset: bytes
    authenticated_author: str
    text: bytes | None = None
    is_text_cut: bool = False
    linked_hosts: list[str] | None = None
    files: list[File] | None = None

    def as_mail(self) -> Mail:
        """Enough of it for the rules to read it by the very code with which they read live mail."""
        results = {name: [finding.as_result() for finding in found] for name, found in self.checks.items()}
        files = [Attachment(**msgspec.structs.asdict(file)) for file in self.files or ()]
        return Mail(self.envelope, parsed=_KeptMessage(self), results=dict(results), _attachments=files)


class _KeptMessage(ParsedMessage):
    def __init__(self, grounds: Grounds) -> None:
        fields = grounds.fields
        super().__init__(b"", content=Content(fields, dict(reversed(fields)), charset=grounds.charset))
        self.texts, self._hosts = [grounds.text or b""], grounds.linked_hosts or []

    @property
    def linked_hosts(self) -> list[str]:
        return self._hosts


def pack_grounds(mail: Mail, result: FilterResult, is_private: bool = False) -> PackedGrounds:
    """Of a private message, no more is kept than the history shows."""
    message, fields = mail.message, mail.message.fields
    has_all_fields = not is_private and sum([len(value) for _, value in fields]) <= _HEADER_BYTES
    grounds = Grounds(
        VERSION,
        mail.envelope,
        len(mail.raw),
        {name: list(map(Finding.of, results)) for name, results in mail.results.items()},
        {
            address: ForRecipient(
                its.words, [Finding.of(found) for found in its.rules if found.check == MATCHED]
            )
            for address, its in result.weighed.items()
        },
        result.site_words,
        fields if has_all_fields else [field for field in fields if field[0] in _HEADLINES],
        has_all_fields,
        message.content.charset,
        authenticated_author(mail),
    )
    if not is_private:
        text = b" ".join([text[: _TEXT_BYTES + 1] for text in message.texts])
        grounds.text, grounds.is_text_cut = text[:_TEXT_BYTES], len(text) > _TEXT_BYTES
        if len(hosts := message.linked_hosts) <= _MOST_LISTED:
            grounds.linked_hosts = hosts
        if len(files := mail.attachments) <= _MOST_LISTED:
            grounds.files = [File(file.name, file.types, file.extensions, file.problem) for file in files]
    return PackedGrounds(message.digest, zstd.compress(msgspec.msgpack.encode(grounds), 1))


def unpack_grounds(packed: bytes) -> Grounds | None:
    """None if there are none, or they are damaged or of another version."""
    try:
        grounds = msgspec.msgpack.decode(zstd.decompress(packed), type=Grounds)
    except (zstd.ZstdError, msgspec.DecodeError, UnicodeError):
        return None
    return grounds if grounds.version == VERSION else None
