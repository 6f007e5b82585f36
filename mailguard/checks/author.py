"""Whether the From header can be believed, by the results so far."""

from mailguard.addresses import canonical_address, domain_of
from mailguard.checks.check import Mail

_METHODS = ("spf", "dkim", "dmarc")


def authenticated_author(mail: Mail) -> str:
    """The address in From, if a check passed for its domain or for one above it. Otherwise nothing."""
    authors = mail.message.authors
    # With two authors, the reader may be shown the one that nobody checked.
    if len(authors) != 1:
        return ""
    results = [result for result in mail.all_results() if result.check in _METHODS]
    if any(result.check == "dmarc" and result.outcome == "fail" for result in results):
        return ""
    domain = "." + domain_of(authors[0])
    passed = (result.domain for result in results if result.outcome == "pass")
    is_vouched_for = any("." in name and domain.endswith("." + name) for name in passed)
    return canonical_address(authors[0]) if is_vouched_for else ""
