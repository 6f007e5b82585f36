"""A mailbox behind Dovecot's doveadm service. Unlike the program, that needs no privileges on this host."""

import base64
import contextlib
import re
import socket
from collections.abc import Iterator, Sequence
from datetime import date
from io import BufferedRWPair

from mailguard.config.recall import RecallSettings
from mailguard.core.errors import MailguardError
from mailguard.core.tls import client_context
from mailguard.records.recall.mailbox import TIMEOUT_SECONDS, NoAccessError, StoredCopy

COMMANDS = (
    "fetch",
    "move",
    "flags add",
    "flags remove",
    "mailbox list",
    "mailbox create",
    "mailbox metadata get",
)
"""All that the service has to allow."""

_ESCAPED = str.maketrans({"\1": "\0011", "\t": "\1t", "\r": "\1r", "\n": "\1n"})
_UNESCAPED = {"1": "\1", "t": "\t", "r": "\r", "n": "\n"}
_LINE_BYTES = 16 * 1024 * 1024


@contextlib.contextmanager
def open_by_doveadm(settings: RecallSettings, password: str, account: str) -> Iterator["DoveadmMailbox"]:
    server = settings.doveadm
    assert server
    with contextlib.ExitStack() as stack:
        try:
            link = stack.enter_context(socket.create_connection((server.host, server.port), TIMEOUT_SECONDS))
            if settings.encryption != "none":
                context = client_context(settings.tls_ca)
                link = stack.enter_context(context.wrap_socket(link, server_hostname=server.host))
            mailbox = DoveadmMailbox(stack.enter_context(link.makefile("rwb")), account)
            mailbox.log_in(password)
        except (MailguardError, OSError) as error:
            raise NoAccessError(f"{server}: {getattr(error, 'strerror', None) or error}") from None
        yield mailbox


class DoveadmMailbox:
    """A `Mailbox`, in version 1.0 of the protocol: a line of fields each way, and then + or -CODE."""

    def __init__(self, stream: BufferedRWPair, account: str) -> None:
        self._stream, self._account = stream, account

    def log_in(self, password: str) -> None:
        if self._ask("VERSION", "doveadm-server", "1", "0") != "-":
            raise MailguardError("that is not a doveadm service that asks for a password")
        if self._ask("PLAIN", base64.b64encode(f"\0doveadm\0{password}".encode()).decode()) != "+":
            raise MailguardError("the password was refused")

    def folders(self) -> dict[str, bool]:
        folders = {}
        for name in self._run("mailbox list"):
            # A name may be only the parent of other folders.
            with contextlib.suppress(_NoFolderError):
                uses = " ".join(self._run("mailbox metadata get", "--", name, "/private/specialuse"))
                folders[name] = "\\junk" in uses.lower().split()
        return folders

    def find(self, folder: str, mail_ids: Sequence[str], since: date) -> list[StoredCopy]:
        any_of = [word for mail_id in mail_ids for word in ("or", "header", "x-mailguard", mail_id)][1:]
        query = "mailbox", folder, "since", since.isoformat(), "(", *any_of, ")"
        fields = self._run("fetch", "mailbox uid flags hdr.x-mailguard", *query)
        return [
            StoredCopy(folder, int(uid), frozenset(flags.lower().encode().split()), header.encode())
            for name, uid, flags, header in zip(*[iter(fields)] * 4, strict=False)
            # A folder's name is taken as a pattern.
            if name == folder
        ]

    def create_junk(self) -> str:
        # doveadm does not tell the namespace's prefix, and refuses a name without it.
        for name in ("Junk", "INBOX.Junk", "INBOX/Junk"):
            with contextlib.suppress(MailguardError):
                self._run("mailbox create", "-s", name)
                return name
        raise MailguardError("there is no Junk folder, and none could be made; Dovecot's log says why")

    def set_keyword(self, folder: str, uids: Sequence[int], keyword: str, is_on: bool) -> None:
        self._run("flags add" if is_on else "flags remove", keyword, *_query(folder, uids))

    def move(self, folder: str, uids: Sequence[int], target: str) -> None:
        self._run("move", "--", target, *_query(folder, uids))

    def _run(self, command: str, *arguments: str) -> list[str]:
        fields, status = self._ask("", self._account, command, *arguments), self._line()
        if status == "-NOTFOUND":
            raise _NoFolderError(f"doveadm {command} found no such folder")
        if status == "-NOUSER":
            raise MailguardError("there is no such account")
        if status != "+":
            raise MailguardError(f"doveadm {command} failed ({status}); Dovecot's log says why")
        return [
            re.sub("\1(.)", lambda found: _UNESCAPED.get(found[1], ""), field)
            for field in fields.split("\t")[:-1]
        ]

    def _ask(self, *fields: str) -> str:
        self._stream.write("\t".join(field.translate(_ESCAPED) for field in fields).encode() + b"\n")
        self._stream.flush()
        return self._line()

    def _line(self) -> str:
        if not (line := self._stream.readline(_LINE_BYTES)).endswith(b"\n"):
            raise MailguardError("doveadm hung up; Dovecot's log says why")
        return line[:-1].decode(errors="replace")


class _NoFolderError(MailguardError):
    pass


def _query(folder: str, uids: Sequence[int]) -> list[str]:
    if "*" in folder or "%" in folder:
        raise MailguardError(f"doveadm would take the folder's name {folder} for a pattern")
    return ["mailbox", folder, "uid", ",".join(map(str, uids))]
