"""A message that is a member of an archive."""

from collections.abc import Iterator

from mailguard.attachments.parts import content_of, names_of
from mailguard.attachments.readers import Finding, Member
from mailguard.message.mime import take_apart


def read(name: str, data: bytes) -> Iterator[Finding]:
    for file in take_apart(data).files:
        for one in names_of(file):
            yield Member(one, [content_of(file)])
