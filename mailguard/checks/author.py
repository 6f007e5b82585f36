"""What the results so far say about the sender."""

from mailguard.checks.check import Mail
from mailguard.message.authresults import AuthResult, vouched_author


def authenticated_author(mail: Mail) -> str:
    """The address in From, if it can be believed. Otherwise nothing."""
    results = [AuthResult(result.check, result.outcome, result.domain) for result in mail.all_results()]
    return vouched_author(mail.message.authors, results)


def has_result(mail: Mail, check: str) -> bool:
    return any(result.check == check for result in mail.all_results())
