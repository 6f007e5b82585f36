"""SMTP replies, ours and the next hop's."""

import re
from typing import Literal, NamedTuple

_STATUS_CODE = re.compile(r"[245]\.\d{1,3}\.\d{1,3}(?: |$)")


class Reply(NamedTuple):
    code: int
    text: str
    """Printable ASCII, with a line feed between lines."""
    cause: str = ""
    """What went wrong, for the log alone."""
    in_doubt: bool = False
    """The next hop had the whole message when it failed, and so may deliver it."""
    fate: Literal["", "quarantined", "rejected"] = ""
    """Set where the reply is our own, and tells of a verdict."""

    @property
    def accepted(self) -> bool:
        return 200 <= self.code < 300

    @property
    def temporary(self) -> bool:
        return 400 <= self.code < 500

    def wire(self) -> str:
        """As sent, without the last line end. Each line has an enhanced status code (RFC 2034)."""
        if "\n" not in self.text and _STATUS_CODE.match(self.text):
            return f"{self.code} {self.text}"
        *first, last = (
            line if _STATUS_CODE.match(line) else f"{self.code // 100}.0.0 {line}"
            for line in self.text.split("\n")
        )
        return "".join([f"{self.code}-{line}\r\n" for line in first]) + f"{self.code} {last}"

    def __str__(self) -> str:
        told = f"{self.code} {self.text}".replace("\n", " ")
        return f"{told} ({self.cause})" if self.cause else told


def one_for_all(replies: list[Reply]) -> Reply:
    """The one answer that SMTP allows, given each recipient's. Mixed results make the client try again."""
    failures = [reply for reply in replies if not reply.accepted]
    if not failures:
        return next((reply for reply in replies if not reply.fate), replies[0])
    if len(failures) < len(replies):
        return Reply(451, "4.3.0 Only some recipients took the message, try again later", str(failures[0]))
    return next((reply for reply in failures if reply.temporary), failures[0])
