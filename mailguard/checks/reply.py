"""Replies to mail that our users sent."""

from mailguard.checks.check import Check, Mail, Results
from mailguard.message.senders import answered_message_ids
from mailguard.store.lessons import SENT
from mailguard.store.sent import sent_keys
from mailguard.verdict import CheckResult


class ReplyCheck(Check):
    name = "reply"

    def is_enabled(self) -> bool:
        return self.config.people.reply_days > 0

    async def run(self, mail: Mail) -> Results:
        snapshot = self.site.snapshot
        if SENT not in snapshot.manifest.layers:
            return ()
        answered = answered_message_ids(mail.message.fields)
        if not answered or not snapshot.layer(SENT).lookup(sent_keys(answered)).any():
            return ()
        return [
            CheckResult(self.name, "found", "It answers mail that one of your users sent.", "reply", "reply")
        ]
