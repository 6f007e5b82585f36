"""What came of opening a message's files. It is for people and metrics, and asks for nothing.

The engine calls this as it reads them, so mail without files does not pay for another check.
"""

from mailguard.core.codes import OUTCOMES
from mailguard.core.reason import Argument, about, because, listing
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, Results

NAME = "attachments"
_MOST_NAMED = 3


def attachment_results(mail: Mail) -> Results:
    attachments, files = mail.attachments, mail.message.files
    names: dict[str, list[str]] = {}
    if files:
        names = {"read": files.with_text, "picture": files.lettered, "picture-unread": files.passed_over}
    names["active"] = [file.name for file in attachments if file.conduct.act == "active"]
    for attachment in attachments:
        names.setdefault(attachment.problem, []).append(attachment.name)
    return [
        CheckResult(NAME, outcome, about(_listed(names[outcome])))
        for outcome in OUTCOMES[NAME]
        if names.get(outcome)
    ]


def _listed(names: list[str]) -> Argument:
    shown = [
        because("quoted", name[:80]) if name else because("unnamed-file") for name in names[:_MOST_NAMED]
    ]
    return listing(shown, len(names) - _MOST_NAMED)
