"""A From header so long, or with so many authors, that the one whom the reader is shown may go unchecked."""

from mailguard.core.addresses import domain_of
from mailguard.filter.checks.author import has_result
from mailguard.filter.checks.check import Check, Mail, Results, noted_result
from mailguard.message.headers.senders import MAX_AUTHOR_DOMAINS, PAST_LIMITS


class PaddedFrom(Check):
    name = "from"

    def run(self, mail: Mail) -> Results:
        # SPF runs for outside mail alone, and only where senders are authenticated.
        if (
            "spf" not in mail.started
            or len(authors := mail.message.authors) < 2
            or has_result(mail, self.name)
        ):
            return ()
        if PAST_LIMITS not in authors and len(set(map(domain_of, authors))) <= MAX_AUTHOR_DOMAINS:
            return ()
        return [noted_result(self.name, "padded", "", None, rule="padded-from")]
