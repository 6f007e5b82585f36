"""IMAPClient, for the names that it cannot send or parse."""

import re
from typing import Any

from imapclient import IMAPClient  # type: ignore[import-untyped]

_ATOM = re.compile(r'[^\x00-\x20\x7f(){%*"\\\]]+')
# A line of LIST is the attributes, the separator and the name, which a server need not quote.
_UNQUOTED_NAME = re.compile(rb'(\([^)]*\) (?:"(?:\\.|[^"])"|NIL) )([^\s"{]\S*)', re.IGNORECASE)
_STATUS_ITEM = re.compile(rb"([A-Za-z]+) (\d+)")


class Client(IMAPClient):  # type: ignore[misc]
    """Its parser takes "[" in an unquoted name for the start of a section, and 007 for a number."""

    def log_in(self, login: str, password: str) -> None:
        if not (login + password).isascii() or not login.isprintable():
            self.plain_login(login, password)
        elif _ATOM.fullmatch(login):
            self.login(login, password)
        else:
            # imaplib quotes only the password.
            self.login('"' + login.replace("\\", "\\\\").replace('"', '\\"') + '"', password)

    def folder_status(self, folder: str, what: list[str]) -> dict[bytes, int]:
        lines = self._command_and_check("status", self._normalise_folder(folder), f"({' '.join(what)})")
        items = _STATUS_ITEM.findall((lines[-1] or b"").rpartition(b"(")[2])
        return {name.upper(): int(number) for name, number in items}

    def _proc_folder_list(self, folder_data: list[Any]) -> Any:
        return super()._proc_folder_list([_with_name_quoted(line) for line in folder_data])


def _with_name_quoted(line: Any) -> Any:
    found = _UNQUOTED_NAME.fullmatch(line) if isinstance(line, bytes) else None
    return b'%b"%b"' % (found[1], found[2].replace(b"\\", b"\\\\")) if found else line
