"""Our own Authentication-Results header, and the removal of those that only claim to be our servers'."""

from mailguard.config import Config
from mailguard.filter.checks.check import Mail
from mailguard.message.headers.authresults import METHODS, UNEDITED, ResultsEdit, header_value


def results_edit(mail: Mail, config: Config) -> ResultsEdit:
    """Call this once the checks are done."""
    if config.filter.observes:
        return UNEDITED
    found = [
        result
        for check, results in mail.results.items()
        for result in results
        if check not in ("upstream", "reputation") and (result.passages or result.check in METHODS)
    ]
    name, authenticates = config.server.name, config.checks.authenticates
    ours = header_value(name, found) if found or authenticates else ""
    return ResultsEdit(
        config.people.server_names, mail.genuine_results, name.lower() if authenticates else "", ours
    )
