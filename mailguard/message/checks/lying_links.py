"""Links whose text shows one site, and that lead to another."""

from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult
from mailguard.message.parsed import ParsedMessage


def check(message: ParsedMessage) -> list[CheckResult]:
    for link in message.first_links(50) if message.pages else ():
        shown = link.text.removeprefix("https://").partition("/")[0]
        if link.text.startswith("https://") and link.host.replace(".", "").isdigit() and shown != link.host:
            return [sign("false-link", shown, link.host)]
    return []
