"""Mail that we released or wrote, and that the mail server sends through us again."""

from mailguard.checks.check import Check, Mail, Results
from mailguard.delivery.passes import PASS_HEADER, has_pass
from mailguard.message.marking import is_notice
from mailguard.verdict import NOTICE, RELEASED, CheckResult


class ReleaseCheck(Check):
    name = "release"

    async def run(self, mail: Mail) -> Results:
        token, envelope = mail.message.named.get(PASS_HEADER), mail.envelope
        # We never log in. This is somebody who was delivered a pass, and is sending it on.
        if not token or envelope.login:
            return ()
        if not has_pass(self.config.state_dir, mail.message.digest, token, envelope.recipients):
            return ()
        if is_notice(mail.message.named.get(b"x-mailguard", b"")):
            return [CheckResult(self.name, "notice", "mailguard wrote it.", "release", NOTICE.rule)]
        sentence = "It was released from the quarantine."
        return [CheckResult(self.name, "released", sentence, "release", RELEASED.rule)]
