"""The sources that `retrain` learns from. Each is opened, and no message is read."""

import os
from collections.abc import Iterator

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.config.sources import Source
from mailguard.core.errors import MailguardError
from mailguard.learning.following.sources import accounts_of, described, layer_taught
from mailguard.learning.mailboxes.reader import ignore


def check_sources(config: Config) -> Iterator[Finding]:
    for number, source in enumerate(config.sources, 1):
        name = str(source.path or source.maildir or f"{source.login} at {source.imap}")
        # Only the retrain unit has its credentials, and the right to read everybody's mail.
        if source.password_credential and "CREDENTIALS_DIRECTORY" not in os.environ:
            yield Finding("source", f"{name} was not tried, as only its systemd unit has the password")
            continue
        failures = _failures(config, source)
        if faults := [(place, error) for place, error in failures if not isinstance(error, PermissionError)]:
            others = f" (and {len(faults) - 1:,} more)" if faults[1:] else ""
            yield Finding("source", described(*faults[0]) + others, f"correct entry {number} of sources")
        elif failures:
            yield Finding(
                "source", f"{name} was not tried, as this user may not read it; run this as root too"
            )
        else:
            yield Finding("source", f"{name} can be read")


def _failures(config: Config, source: Source) -> list[tuple[str, Exception]]:
    failures: list[tuple[str, Exception]] = []
    if source.path:
        try:
            layer_taught(config, source, source.user)
            os.close(os.open(source.path, os.O_RDONLY | os.O_NONBLOCK))
        except (MailguardError, OSError) as error:
            failures.append((str(source.path), error))
        return failures
    has_folders = False
    for followed in accounts_of(config, source, ignore, lambda *failure: failures.append(failure)):
        try:
            with followed.open() as account:
                has_folders |= bool(account.folders())
        except (MailguardError, OSError) as error:
            failures.append((followed.name, error))
    if source.maildir and not (has_folders or failures):
        failures.append((str(source.maildir), MailguardError("no directory that matches is a Maildir")))
    return failures
