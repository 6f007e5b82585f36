"""What came of opening a message's files. It is for people and metrics, and asks for nothing.

The engine calls this as it reads them, so mail without files does not pay for another check.
"""

from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, Results

NAME = "attachments"
_SENTENCES = {
    "read": "Text or links in {} count as the message's own.",
    "encrypted": "A password is needed to look inside {}.",
    "limit": "A limit was reached inside {}.",
    "unreadable": "Not all of {} could be read.",
}
_MOST_NAMED = 3


def attachment_results(mail: Mail) -> Results:
    attachments, files = mail.attachments, mail.message.files
    names: dict[str, list[str]] = {"read": files.with_text if files else []}
    for attachment in attachments:
        names.setdefault(attachment.problem, []).append(attachment.name)
    return [
        CheckResult(NAME, outcome, sentence.format(_listed(names[outcome])))
        for outcome, sentence in _SENTENCES.items()
        if names.get(outcome)
    ]


def _listed(names: list[str]) -> str:
    shown = ", ".join(f'"{name[:80]}"' if name else "an unnamed file" for name in names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown
