"""The systemd units, made to start this very installation."""

import re
import sys
import sysconfig
from pathlib import Path

from mailguard.core.errors import MailguardError
from mailguard.core.installation import data_path

_COMMAND_AS_SHIPPED = "/usr/bin/env mailguard"


def unit_files() -> dict[str, str]:
    """The text of each file, by its name."""
    files = sorted(data_path("systemd").glob("mailguard*"))
    return {file.name: file.read_text().replace(_COMMAND_AS_SHIPPED, _command()) for file in files}


def write_units(folder: Path, force: bool) -> list[Path]:
    files = {folder / name: text for name, text in unit_files().items()}
    changed = [str(path) for path, text in files.items() if path.exists() and path.read_text() != text]
    if changed and not force:
        raise MailguardError(f"nothing written: {', '.join(changed)} would change (--force replaces)")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text)
    return list(files)


def is_hidden_from_service() -> bool:
    """Whether this installation is in a folder that the units' sandbox shuts off."""
    places = (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__))
    return any(
        place.is_relative_to(top) for place in places for top in ("/home", "/root", "/tmp", "/var/tmp")
    )


def _command() -> str:
    script = Path(sysconfig.get_path("scripts")) / "mailguard"
    return _quoted(str(script)) if script.exists() else f"{_quoted(sys.executable)} -m mailguard"


def _quoted(path: str) -> str:
    path = path.replace("%", "%%")
    return f'"{path}"' if re.search(r"\s", path) else path
