"""Replies to mail that our users sent. One counts for its sender, and for the colleagues who had a copy."""

from mailguard.core.reason import about, because
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.message.headers.senders import answered_message_ids
from mailguard.store.lessons import SENT
from mailguard.store.sent import reply_keys


class ReplyCheck(Check):
    name = "reply"

    def is_enabled(self) -> bool:
        return self.config.people.reply_days > 0

    def run(self, mail: Mail) -> Results:
        snapshot = self.site.snapshot
        if SENT not in snapshot.manifest.layers:
            return ()
        if not (answered := answered_message_ids(mail.message.fields)):
            return ()
        sent = snapshot.layer(SENT)
        people = self.people(mail) if mail.envelope.recipients else ("",)
        return [
            CheckResult(
                self.name,
                "found",
                about(person or because("some-user")),
                "lean",
                RuleCode.REPLY,
                person=person,
            )
            for person in people
            if sent.lookup(reply_keys(answered, person)).any()
        ]
