"""Mail to a report address: whose it is, and whether it teaches."""

from collections.abc import Iterable

from mailguard.config import Config
from mailguard.config.checks import MailAddress
from mailguard.core.addresses import domain_of, shorter_forms
from mailguard.core.envelope import UNNAMED_LOGIN
from mailguard.core.reason import Reason, about, because
from mailguard.core.verdict import CheckResult, Effect, Label
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.filter.checks.origin import origin_of
from mailguard.message.headers.received import login_in
from mailguard.message.headers.senders import addressees

NAME = "report"
MAX_ATTACHED = 200


def is_among(address: str, mailboxes: Iterable[MailAddress], config: Config) -> bool:
    """Not by `people.person`: these addresses may all be aliases of one administrator's."""
    forms = shorter_forms(address, config.people.recipient_delimiter)
    return any(mailbox.address in forms for mailbox in mailboxes)


def report_labels(recipients: Iterable[str], config: Config) -> set[Label]:
    """What a message to these addresses would report."""
    learning = config.learning
    if not (learning.report_spam or learning.report_ham):
        return set()
    uses: dict[Label, tuple[MailAddress, ...]] = {"spam": learning.report_spam, "ham": learning.report_ham}
    return {label for address in recipients for label in uses if is_among(address, uses[label], config)}


def own_domains(config: Config) -> set[str]:
    learning = config.learning
    named = {domain_of(address.address) for address in (*learning.report_spam, *learning.report_ham)}
    return named | {domain.name for domain in (*config.server.local_domains, *config.protect.domains)}


class UserReport(Check):
    """A report that teaches has its label for an outcome, and its reporter in `domain`."""

    name, scope = NAME, "message"

    def is_enabled(self) -> bool:
        return bool(self.config.learning.report_spam or self.config.learning.report_ham)

    def run(self, mail: Mail) -> Results:
        envelope = mail.envelope
        if not envelope.can_learn or not (labels := report_labels(envelope.recipients, self.config)):
            return ()
        shown = report_labels(addressees(mail.message.fields), self.config)
        if not (reporter := self._logged_in(mail)):
            if not (reporter := self._own_user(authenticated_author(mail))):
                return _ignored(because("report-by-stranger"))
            if not labels <= shown:
                # Whoever got a user's signed mail could send it on to us.
                return _ignored(because("report-unaddressed"))
        from mailguard.message.mime.attached import attached_messages

        # Naming a report address too must not be a way to get spam to others unfiltered.
        is_only_a_report = all(report_labels([address], self.config) for address in envelope.recipients)
        effect: Effect = "release" if is_only_a_report else "no-reject"
        attached = len(attached_messages(mail.raw))
        if len(labels | shown) > 1:
            return _ignored(because("report-both"), effect)
        if not attached:
            return _ignored(because("report-empty"), effect)
        if attached > MAX_ATTACHED:
            return _ignored(because("report-too-many", MAX_ATTACHED), effect)
        [label] = labels
        return [CheckResult(NAME, label, about(reporter, attached), effect, NAME, reporter)]

    def _logged_in(self, mail: Mail) -> str:
        """The person. A login outranks From and the envelope, in which a user could name a colleague."""
        envelope, person = mail.envelope, self.config.people.person
        login = "" if envelope.login == UNNAMED_LOGIN else envelope.login
        if not envelope.login:
            # A milter is told of every login, and a stranger writes all the headers of direct mail.
            if envelope.sees_connection or not origin_of(mail, self.config).is_ours:
                return ""
            named = login_in(mail.message.fields, self.config.server.trusted_networks)
            if named is None or envelope.arrival == "direct":
                return ""
            login = named
        if "@" in person(login):
            return person(login)
        for address in (envelope.sender or "", *mail.message.authors[:1]):
            is_theirs = not login or person(address).rpartition("@")[0] == person(login)
            is_neighbours = self.config.tenancy.is_neighbour(login, self.config.tenancy.of(address))
            if is_theirs and not is_neighbours and (user := self._own_user(address)):
                return user
        return person(login)

    def _own_user(self, address: str) -> str:
        person = self.config.people.person(address)
        is_ours = {domain_of(address), domain_of(person)} & own_domains(self.config)
        return person if is_ours or self.config.tenancy.of_person(person) else ""


def _ignored(why: Reason, effect: Effect = "") -> Results:
    return [CheckResult(NAME, "ignored", about(why), effect, NAME if effect else "")]
