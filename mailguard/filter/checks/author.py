"""What the results so far say about the sender."""

from mailguard.authentication.replays import without_replays
from mailguard.filter.checks.check import Mail
from mailguard.message.evidence import CONTENT_CHECKS
from mailguard.message.headers.authresults import AuthResult, vouched_author


def authenticated_author(mail: Mail) -> str:
    """The address in From, if it can be believed. Otherwise nothing."""
    results = auth_results(mail)
    return vouched_author(mail.message.authors, without_replays(mail.message, results)) if results else ""


def auth_results(mail: Mail) -> list[AuthResult]:
    return [
        AuthResult(result.check, result.outcome, result.domain, result.rule)
        for name, results in mail.results.items()
        if name not in CONTENT_CHECKS
        for result in results
    ]


def has_result(mail: Mail, check: str) -> bool:
    return any(result.check == check for result in mail.all_results())
