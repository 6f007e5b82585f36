"""Passwords that are kept out of the config file."""

import os
from pathlib import Path

from mailguard.core.errors import MailguardError


def read_password(file: Path | None, credential: str) -> str:
    """The systemd credential's one line where systemd offers credentials, and else the file's."""
    if credential and (directory := os.environ.get("CREDENTIALS_DIRECTORY")):
        file = Path(directory, credential)
    if not file:
        raise MailguardError(f"no systemd credentials; the unit needs LoadCredential={credential}:FILE")
    try:
        lines = [line for line in file.read_text("utf-8-sig").split("\n") if line.strip()]
    except OSError as error:
        raise MailguardError(f"{file}: {error.strerror}") from None
    except UnicodeError:
        raise MailguardError(f"{file}: not UTF-8") from None
    if len(lines) != 1 or "\0" in lines[0]:
        raise MailguardError(f"{file}: expected the password alone, on one line of UTF-8")
    return lines[0]
