"""The changes to the header of a message that has been judged, whichever front end makes them."""

from mailguard.config import Config
from mailguard.core.verdict import Decision
from mailguard.filter.checks.check import Mail
from mailguard.message.headers.authresults import METHODS, UNEDITED, ResultsEdit, header_value
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.marking import edits_for


def header_edits(mail: Mail, decision: Decision, config: Config) -> HeaderEdits:
    results = results_edit(mail, config)
    return edits_for(mail.header, decision, mail.envelope.id, config.filter.subject_tag, results)


def results_edit(mail: Mail, config: Config) -> ResultsEdit:
    """Our Authentication-Results header, and which others only claim to be our servers'."""
    if config.filter.observes:
        return UNEDITED
    found = [
        result
        for check, results in mail.results.items()
        for result in results
        if check not in ("upstream", "reputation") and (result.passages or result.check in METHODS)
        # What one tenant protects is not for another to read.
        if not result.person
    ]
    name, authenticates = config.server.name, config.checks.authenticates
    ours = header_value(name, found) if found or authenticates else ""
    return ResultsEdit(
        config.people.server_names, mail.genuine_results, name.lower() if authenticates else "", ours
    )
