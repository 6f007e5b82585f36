"""Mail that we released or wrote, and that the mail server sends through us again."""

from mailguard.core.verdict import NOTICE, RELEASED, CheckResult
from mailguard.delivery.passes import purpose_of_pass
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.message.headers.marking import PASS_HEADER


class ReleaseCheck(Check):
    name, scope = "release", "message"

    def run(self, mail: Mail) -> Results:
        if PASS_HEADER not in mail.message.named:
            return ()
        match purpose_of_pass(self.config, mail.header, mail.envelope):
            case "notice":
                return [CheckResult(self.name, "notice", None, "release", NOTICE.rule)]
            case "release":
                return [CheckResult(self.name, "released", None, "release", RELEASED.rule)]
        return ()
