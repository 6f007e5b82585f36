"""Mail that was released from the quarantine, and that the mail server sends through us again."""

from mailguard.checks.check import Check, Mail, Results
from mailguard.quarantine.passes import PASS_HEADER, has_pass
from mailguard.verdict import RELEASED, CheckResult


class ReleaseCheck(Check):
    name = "release"

    async def run(self, mail: Mail) -> Results:
        token = mail.message.named.get(PASS_HEADER)
        if not token or not has_pass(self.config.state_dir, mail.message.digest, token):
            return ()
        sentence = "It was released from the quarantine."
        return [CheckResult(self.name, "released", sentence, "release", RELEASED.rule)]
