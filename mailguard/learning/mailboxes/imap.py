"""An account behind IMAP. Folders are opened with EXAMINE and messages fetched with PEEK: nothing changes."""

import contextlib
import re
import ssl
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from imapclient import IMAPClient, exceptions  # type: ignore[import-untyped]
from imapclient.datetime_util import parse_to_datetime  # type: ignore[import-untyped]

from mailguard.config.endpoint import Endpoint
from mailguard.config.sources import Source
from mailguard.core.errors import MailguardError
from mailguard.core.passwords import read_password
from mailguard.core.tls import client_context
from mailguard.learning.mailboxes.account import MOVE_SECONDS, FetchedMessage, Flags, Folder, Role, Roles
from mailguard.learning.mailboxes.folders import Skipped, label_of_keyword, marks_of, placed_by_recall

_TIMEOUT_SECONDS = 60
# These keep each command and each line of an answer within what servers and imaplib take.
_SEARCH_SPAN, _FETCH_COUNT = 50_000, 500
_FETCH_BYTES = 8 * 1024 * 1024
_IGNORED_USES = {rb"\trash", rb"\sent", rb"\drafts", rb"\all", rb"\flagged", rb"\important"}
_UNSELECTABLE = {rb"\noselect", rb"\nonexistent"}
_ATOM = re.compile(r'[^\x00-\x20\x7f(){%*"\\\]]+')
# A line of LIST is the attributes, the separator and the name, which a server need not quote.
_UNQUOTED_NAME = re.compile(rb'(\([^)]*\) (?:"(?:\\.|[^"])"|NIL) )([^\s"{]\S*)', re.IGNORECASE)
_STATUS_ITEM = re.compile(rb"([A-Za-z]+) (\d+)")


@contextlib.contextmanager
def open_imap(source: Source, roles: Roles, skipped: Skipped, max_bytes: int) -> Iterator["ImapAccount"]:
    assert source.imap
    password = read_password(source.password_file, source.password_credential)
    with connect_imap(source.imap, source.tls, source.tls_ca) as client:
        client.log_in(source.login, password)
        yield ImapAccount(client, source.login, roles, skipped, max_bytes)


@contextlib.contextmanager
def connect_imap(server: Endpoint, tls: str | None, tls_ca: Path | None) -> Iterator[Any]:
    """A client that has yet to log in. Its errors are raised as MailguardError or OSError."""
    tls = tls or ("starttls" if server.port == 143 else "implicit")
    try:
        context = None if tls == "none" else client_context(tls_ca)
    except OSError as error:
        raise MailguardError(f"tls_ca: {tls_ca}: {error.strerror}") from None
    host, port = server.host, server.port
    try:
        with _Client(
            host, port, ssl=tls == "implicit", ssl_context=context, timeout=_TIMEOUT_SECONDS
        ) as client:
            client.normalise_times = False
            if tls == "starttls":
                client.starttls(context)
            yield client
    except exceptions.LoginError as error:
        raise MailguardError(f"the login was refused: {error}") from None
    except ssl.SSLCertVerificationError as error:
        raise MailguardError(f"the server's certificate is not trusted: {error.verify_message}") from None
    except (exceptions.IMAPClientError, ValueError) as error:
        raise MailguardError(str(error)) from None


class ImapAccount:
    """An `Account`. An id is UIDVALIDITY:UID, so a renumbered folder's messages all get new ones."""

    def __init__(self, client: Any, name: str, roles: Roles, skipped: Skipped, max_bytes: int) -> None:
        self._client, self._name, self._roles = client, name, roles
        self._skipped, self._max_bytes = skipped, max_bytes
        self.passed_over: list[str] = []
        self._uids: dict[str, list[int]] = {}

    def folders(self) -> list[Folder]:
        listed = [
            ({flag.lower() for flag in flags}, (separator or b"/").decode(), name)
            for flags, separator, name in self._client.list_folders()
        ]
        special = [
            name + separator for flags, separator, name in listed if flags & {rb"\junk", *_IGNORED_USES}
        ]
        passed_over = (*special, *self._client.shared_prefixes())
        folders, self.passed_over = [], []
        for flags, separator, name in listed:
            role: Role | None = "junk" if rb"\junk" in flags else self._roles.of(name)
            if role == "unknown" and rb"\archive" in flags:
                role = "kept"
            is_passed_over = role != "junk" and (name + separator).startswith(passed_over)
            if role and not is_passed_over and not flags & (_UNSELECTABLE | _IGNORED_USES):
                folders.append(Folder(name, role, self._stamp(name)))
            elif not flags & _UNSELECTABLE:
                self.passed_over.append(name)
        return folders

    def listing(self, folder: str) -> dict[str, Flags]:
        validity, count, keywords = self._examine(folder)
        present, unread, valued = [], set(), set()
        given: defaultdict[int, list[bytes]] = defaultdict(list)
        for first in range(1, count + 1, _SEARCH_SPAN):
            span = f"{first}:{'*' if first + _SEARCH_SPAN > count else first + _SEARCH_SPAN - 1}"
            present += self._client.search([span, "UNDELETED"])
            unread |= set(self._client.search([span, "UNSEEN"]))
            valued |= set(self._client.search([span, "OR", "ANSWERED", "FLAGGED"]))
            for keyword in keywords:
                if label_of_keyword(keyword) or placed_by_recall([keyword]):
                    for uid in self._client.search([span, "KEYWORD", keyword]):
                        given[uid].append(keyword)
        self._uids[folder] = sorted(present)
        return {
            f"{validity}:{uid}": Flags(
                uid not in unread, uid in valued, marks_of(given[uid]), placed_by_recall(given[uid])
            )
            for uid in present
        }

    def latest(self, folder: str, ids: Sequence[str], count: int) -> dict[str, float]:
        validity, *_ = self._examine(folder)
        uids = _uids_of(ids, validity)[-count:]
        return {
            f"{validity}:{uid}": _received(attributes)
            for at in range(0, len(uids), _FETCH_COUNT)
            for uid, attributes in self._fetch(uids[at : at + _FETCH_COUNT], ["INTERNALDATE"]).items()
        }

    def read(self, folder: str, ids: Sequence[str]) -> Iterator[tuple[str, FetchedMessage]]:
        validity, *_ = self._examine(folder)
        uids = _uids_of(ids, validity)
        if not uids:
            return
        items = ["RFC822.SIZE", "INTERNALDATE", *(["SAVEDATE"] * self._client.has_capability("SAVEDATE"))]
        earlier = [uid for uid in self._uids.get(folder, ()) if uid < uids[0]][-20:]
        newest = max(map(_received, self._fetch(earlier, ["INTERNALDATE"]).values()), default=0)
        for at in range(0, len(uids), _FETCH_COUNT):
            known = self._fetch(uids[at : at + _FETCH_COUNT], items)
            for uid, raw in self._bodies(
                folder, {uid: attributes[b"RFC822.SIZE"] for uid, attributes in known.items()}
            ):
                received = _received(known[uid])
                # UIDs rise as mail enters a folder, so one that follows newer mail came from elsewhere.
                moved = True if received + MOVE_SECONDS < newest else None
                newest = max(newest, received)
                yield f"{validity}:{uid}", FetchedMessage(raw, received, moved, 0, _saved_by(known[uid]))

    def _bodies(self, folder: str, sizes: dict[int, int]) -> Iterator[tuple[int, bytes]]:
        batches: list[list[int]] = [[]]
        room = _FETCH_BYTES
        for uid, size in sizes.items():
            if size > self._max_bytes:
                self._skipped(f"{self._name} {folder} UID {uid}", f"larger than {self._max_bytes:,} bytes")
                yield uid, b""
                continue
            if size > room:
                batches.append([])
                room = _FETCH_BYTES
            batches[-1].append(uid)
            room -= size
        for batch in batches:
            for uid, answer in self._fetch(batch, ["BODY.PEEK[]"]).items():
                if raw := answer.get(b"BODY[]"):
                    yield uid, raw

    def _fetch(self, uids: Sequence[int], items: list[str]) -> dict[int, dict[bytes, Any]]:
        """Without messages that have gone meanwhile, and without the server's unasked flag updates."""
        key = items[0].replace(".PEEK", "").encode()
        return {
            uid: attributes
            for uid, attributes in self._client.fetch(uids, items).items()
            if attributes.get(key)
        }

    def _examine(self, folder: str) -> tuple[str, int, Sequence[bytes]]:
        """Its UIDVALIDITY, how many messages it has, and the flags that are in use there."""
        with _naming(folder):
            state = self._client.select_folder(folder, readonly=True)
        return str(state.get(b"UIDVALIDITY", "")), state[b"EXISTS"], state.get(b"FLAGS", ())

    def _stamp(self, folder: str) -> str:
        # Only HIGHESTMODSEQ changes whenever a flag does.
        if not self._client.has_capability("CONDSTORE"):
            return ""
        with _naming(folder):
            state = self._client.folder_status(
                folder, ["UIDVALIDITY", "UIDNEXT", "MESSAGES", "HIGHESTMODSEQ"]
            )
        return str([value for _, value in sorted(state.items())]) if state.get(b"HIGHESTMODSEQ") else ""


@contextlib.contextmanager
def _naming(folder: str) -> Iterator[None]:
    try:
        yield
    except exceptions.IMAPClientAbortError:
        raise
    except exceptions.IMAPClientError as error:
        raise MailguardError(f"{folder}: {error}; to pass over it, add it to ignored_folders") from None


def _uids_of(ids: Sequence[str], validity: str) -> list[int]:
    return sorted(int(uid) for prefix, _, uid in (id.partition(":") for id in ids) if prefix == validity)


def _received(attributes: dict[bytes, Any]) -> float:
    date: datetime | None = attributes.get(b"INTERNALDATE")
    return date.timestamp() if date else 0


def _saved_by(attributes: dict[bytes, Any]) -> float:
    """Only an upper bound: for a Maildir, Dovecot may give the time of the last change of flags."""
    with contextlib.suppress(ValueError):
        if date := attributes.get(b"SAVEDATE"):
            return float(parse_to_datetime(date, normalise=False).timestamp())
    return float("inf")


class _Client(IMAPClient):  # type: ignore[misc]
    """IMAPClient's own parser takes "[" in an unquoted name for a section's start, and 007 for a number."""

    def log_in(self, login: str, password: str) -> None:
        if not (login + password).isascii() or not login.isprintable():
            self.plain_login(login, password)
        elif _ATOM.fullmatch(login):
            self.login(login, password)
        else:
            # imaplib quotes only the password.
            self.login('"' + login.replace("\\", "\\\\").replace('"', '\\"') + '"', password)

    def shared_prefixes(self) -> list[str]:
        """What lies in other people's and public folders is not this person's judgement."""
        if not self.has_capability("NAMESPACE"):
            return []
        _, *shared = self.namespace()
        return [prefix for spaces in shared for prefix, _ in spaces or () if prefix]

    def folder_status(self, folder: str, what: list[str]) -> dict[bytes, int]:
        lines = self._command_and_check("status", self._normalise_folder(folder), f"({' '.join(what)})")
        items = _STATUS_ITEM.findall((lines[-1] or b"").rpartition(b"(")[2])
        return {name.upper(): int(number) for name, number in items}

    def _proc_folder_list(self, folder_data: list[Any]) -> Any:
        return super()._proc_folder_list([_with_name_quoted(line) for line in folder_data])


def _with_name_quoted(line: Any) -> Any:
    found = _UNQUOTED_NAME.fullmatch(line) if isinstance(line, bytes) else None
    return b'%b"%b"' % (found[1], found[2].replace(b"\\", b"\\\\")) if found else line
