"""The test string by which an administrator sees that spam is caught."""

from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.message.parsed import ParsedMessage

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_FOUND = CheckResult("gtube", "found", None, "deny", RuleCode.GTUBE)
# Looking for one byte by its number is many times quicker than looking for bytes.
_STAR = ord("*")


def check(message: ParsedMessage) -> list[CheckResult]:
    texts = message.texts
    if message.pages:
        texts = texts + message.unshown + [text.utf8 for text in message.content.texts if text.is_html]
    for text in texts:
        if _STAR in text and GTUBE in text:
            return [_FOUND]
    return []
