"""Checks that keep failing: in the daemon, or on a plain message that is judged here and now."""

from collections.abc import Iterator

from msgspec.structs import replace

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.config.semantic import SemanticSettings
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import SCORE, Mail
from mailguard.filter.engine import Engine
from mailguard.filter.failing_checks import failed_checks, failing_checks

_PLAIN_MESSAGE = b"From: sender@example.org\r\nSubject: A test\r\n\r\nA test.\r\n"


def check_failures(config: Config) -> Iterator[Finding]:
    # The semantic model and the snapshot have findings of their own.
    Engine(replace(config, semantic=SemanticSettings())).judge(mail := Mail(Envelope(id=""), _PLAIN_MESSAGE))
    for name in sorted({*failing_checks(config.state_dir), *(failed_checks(mail) - {SCORE})}):
        remedy = "the log has the cause; this clears with the next message that the check works on"
        yield Finding("checks", f"the {name} check keeps failing", remedy)
