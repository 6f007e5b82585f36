"""The mail that `retrain` learns from."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.endpoint import Endpoint
from mailguard.config.section import ConflictError, Section
from mailguard.core.addresses import parse_user

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

# fmt: off
_JUNK = (
    "Junk", "Spam", "Junk E-mail", "Junk Email", "Junk Mail", "Junk-E-Mail", "Bulk Mail", "Spamverdacht",
    "Courrier indésirable", "Indésirables", "Correo no deseado", "Posta indesiderata", "Ongewenste e-mail",
    "Lixo Eletrônico", "Skräppost", "Спам", "迷惑メール", "垃圾邮件",
)
_IGNORED = (
    "Trash", "Bin", "Deleted", "Deleted Items", "Deleted Messages", "Expunged", "Papierkorb",
    "Gelöschte Elemente", "Gelöschte Objekte", "Corbeille", "Éléments supprimés", "Papelera",
    "Elementos eliminados", "Cestino", "Posta eliminata", "Prullenbak", "Verwijderde items", "Lixeira",
    "Itens Excluídos", "Papperskorgen", "Kosz", "Корзина", "Удаленные", "ゴミ箱", "已删除邮件",
    "Sent", "Sent Items", "Sent Mail", "Sent Messages", "Gesendet", "Gesendete Elemente", "Envoyés",
    "Éléments envoyés", "Enviados", "Posta inviata", "Verzonden items", "Отправленные",
    "Drafts", "Entwürfe", "Brouillons", "Borradores", "Bozze", "Concepten", "Черновики",
    "Outbox", "Templates", "Notes", "Quarantine",
)
# fmt: on
_KEYS_OF_KIND = {
    "path": ("label",),
    "maildir": (),
    "imap": ("login", "password_file", "password_credential", "tls", "tls_ca"),
}


class Source(Section, frozen=True):
    path: Annotated[
        Path | None, Meta(description="An mbox, a Maildir or a folder of message files, all of one class.")
    ] = None
    label: Annotated[Literal["spam", "ham"] | None, Meta(description="What the mail at `path` is.")] = None
    maildir: Annotated[
        Path | None,
        Meta(
            description="Accounts on this machine, such as `/var/vmail/{domain}/{user}/Maildir`. `{user}` "
            "and `{domain}` match any name and give the owner's address. `*` matches any name."
        ),
    ] = None
    imap: Annotated[
        Endpoint | None, Meta(description="An account's IMAP server, such as `imap.example.org:993`.")
    ] = None
    login: Annotated[str, Meta(description="The name to log in to `imap` with.")] = ""
    password_file: Annotated[Path | None, Meta(description="A file that holds the password.")] = None
    password_credential: Annotated[
        str, Meta(pattern=r"^[^/]*\Z", description="The name of a systemd credential that holds it instead.")
    ] = ""
    tls: Annotated[
        Literal["implicit", "starttls", "none"] | None,
        Meta(description="Unset, `starttls` on port 143 and else `implicit`. `none` is for loopback only."),
    ] = None
    tls_ca: Annotated[
        Path | None, Meta(description="The authorities that vouch for `imap`. Unset, the system's.")
    ] = None
    user: Annotated[
        str,
        Meta(
            description="The address of the mail's owner, where `login` or the pattern does not give it. "
            "It may use the pattern's names, as in `{user}@example.org`."
        ),
    ] = ""
    teaches: Annotated[
        Literal["user", "site"],
        Meta(
            description="`user` teaches the owner, and the site only by agreement. `site` teaches everybody "
            "outright, as mail that has no owner always does, or if the owner has a tenant, all of that."
        ),
    ] = "user"

    def __post_init__(self) -> None:
        kinds = [kind for kind in _KEYS_OF_KIND if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("expected exactly one of path, maildir and imap")
        for kind, keys in _KEYS_OF_KIND.items():
            if kind not in kinds and (stray := [key for key in keys if getattr(self, key)]):
                raise ValueError(f"{stray[0]} goes with {kind}, not with {kinds[0]}")
        if self.path and not self.label:
            raise ValueError("path needs label: spam or label: ham")
        if self.imap:
            self._check_imap(self.imap)
        self._check_names()

    def _check_imap(self, server: Endpoint) -> None:
        if server.path:
            raise ValueError("imap: expected host:port")
        if not self.login:
            raise ValueError("imap needs login")
        if bool(self.password_file) == bool(self.password_credential):
            raise ValueError("imap needs either password_file or password_credential")
        if self.tls == "none" and not server.is_local:
            raise ValueError("tls: none would send the password over the network in the clear")

    def _check_names(self) -> None:
        names = set(PLACEHOLDER.findall(str(self.maildir or "")))
        if unknown := names - {"user", "domain"}:
            raise ValueError(f"maildir: expected {{user}} or {{domain}}, not {{{min(unknown)}}}")
        if unknown := set(PLACEHOLDER.findall(self.user)) - names:
            raise ValueError(f"user: {{{min(unknown)}}} is not in this source's maildir pattern")
        try:
            if self.user:
                parse_user(PLACEHOLDER.sub("name", self.user))
        except ValueError as error:
            raise ValueError(f"user: {error}") from None
        if self.maildir and self.teaches == "user" and "user" not in names and not self.user:
            raise ValueError("say whose mail this is: put {user} in maildir, or set user or teaches: site")


def check_labels(sources: tuple[Source, ...]) -> None:
    first_use: dict[object, int] = {}
    for index, source in enumerate(sources):
        # What one person wants may be spam to another.
        first = first_use.setdefault((source.path, source.user, source.teaches), index)
        if sources[first].label != source.label:
            paths = ("sources", index, "path"), ("sources", first, "path")
            raise ConflictError("the same mail cannot be both spam and ham", *paths)


class FollowingSettings(Section, frozen=True):
    daemon: Annotated[bool, Meta(description="Have `serve` follow the sources too.")] = False
    poll_seconds: Annotated[float, Meta(gt=0, le=86400, description="How often the daemon looks.")] = 60
    wait_days: Annotated[
        float, Meta(ge=0, description="Unread mail that lies where it was filed is learned at this age.")
    ] = 7
    junk_folders: Annotated[
        tuple[str, ...], Meta(description="Folders for spam, beside any that IMAP marks as `\\Junk`.")
    ] = _JUNK
    ignored_folders: Annotated[
        tuple[str, ...],
        Meta(description="Folders that are not read at all, with their subfolders."),
    ] = _IGNORED
    ham_folders: Annotated[
        tuple[str, ...],
        Meta(
            description="Folders that hold only good mail, beside the inbox and any that IMAP marks as "
            "`\\Archive`. Subfolders named by a year or month count too. `*` matches any text."
        ),
    ] = ("Archive", "Archives")

    def __post_init__(self) -> None:
        if any(name.strip().lower() == "inbox" for name in self.junk_folders):
            raise ConflictError(
                "with INBOX among them, good mail would be learned as spam", ("junk_folders",)
            )
