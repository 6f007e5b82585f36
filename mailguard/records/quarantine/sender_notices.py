"""Tells a user that mail which they sent is held. No digest lists it, and their client was told 250."""

import contextlib
import logging
import os
import re
import threading
from collections.abc import Callable

from mailguard.config import Config
from mailguard.core.addresses import domain_of
from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.statedir import make_private_dir, replace_durably
from mailguard.delivery.notices import NoticeError, postmaster, send_notice
from mailguard.languages.reader import Reader
from mailguard.records.history.database import NotFoundError
from mailguard.records.quarantine.catalogue import HeldMessage
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.storage import is_id
from mailguard.store.preferences import reader_of_notice

log = logging.getLogger(__name__)

_FOLDER = "untold"
_PAUSE_SECONDS, _RETRY_SECONDS = 0.5, 15
_MOST_NAMED = 20
# Without quotes, % or !, by which a mail server could be made to route the notice elsewhere.
_UNROUTED = re.compile(r"\w[\w'+=.-]{0,63}(?:@[\w.-]{1,253})?")


def whom_to_tell(config: Config, envelope: Envelope) -> str:
    """The notice's recipient: never an outside address that is only the sender's claim."""
    person, sender, login = config.people.person, envelope.sender or "", envelope.login
    ours = {domain.name for domain in (*config.server.local_domains, *config.protect.domains)}
    is_ours = domain_of(sender) in ours | {domain_of(postmaster(config))} - {""}
    is_believed = person(sender) == person(login) or (is_ours and "@" not in person(login))
    is_believed = is_believed and not config.tenancy.is_neighbour(login, config.tenancy.of(sender))
    return next(filter(_UNROUTED.fullmatch, [*[sender] * is_believed, login]), postmaster(config))


def note_untold(config: Config, envelope: Envelope) -> None:
    """The housekeeper sends the notice, so that it outlasts a next hop that is down."""
    try:
        with replace_durably(make_private_dir(config.state_dir / _FOLDER) / envelope.id) as file:
            file.write(whom_to_tell(config, envelope).encode())
    except OSError as error:
        log.error("id=%s is held, and its sender cannot be told: %s", envelope.id, error)


def erase_untold(config: Config, is_theirs: Callable[[str], bool]) -> None:
    for note in (config.state_dir / _FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if is_theirs(note.read_text()):
                note.unlink()


def tell_senders(config: Config, stop: threading.Event) -> None:
    """The housekeeper's job."""
    last_errors: set[str] = set()
    while not stop.wait(_RETRY_SECONDS if last_errors else _PAUSE_SECONDS):
        errors = tell_untold(config)
        for error in errors - last_errors:
            log.error("the sender of held mail could not be told yet: %s", error)
        last_errors = errors


def tell_untold(config: Config) -> set[str]:
    """Returns what went wrong. Those notices are left for the next call."""
    folder, errors = config.state_dir / _FOLDER, set()
    for mail_id in sorted(filter(is_id, os.listdir(folder))) if os.path.isdir(folder) else ():
        try:
            _tell(config, mail_id, (folder / mail_id).read_text())
            (folder / mail_id).unlink()
        except (MailguardError, OSError) as error:
            errors.add(str(error))
    return errors


def _tell(config: Config, mail_id: str, address: str) -> None:
    try:
        held = Quarantine(config).read(mail_id)[0]
    except NotFoundError:
        return
    for recipient in dict.fromkeys((address, postmaster(config))):
        reader = reader_of_notice(config, recipient)
        subject = reader.gettext("Held, not delivered: %(subject)s", subject=held.subject)
        try:
            send_notice(config, recipient, subject, _text(config, reader, held))
            return
        except NoticeError as error:
            if error.is_worth_retrying:
                raise
            log.warning("id=%s is held: %s", mail_id, error)


def _text(config: Config, reader: Reader, held: HeldMessage) -> str:
    names = [printable(address, 320) for address in held.recipients[:_MOST_NAMED]]
    if more := len(held.recipients) - len(names):
        names.append(reader.ngettext("and %(num)s more", "and %(num)s more", more))
    lines = (
        reader.gettext("The mail filter has held a message that you sent. It has not been delivered to:"),
        "",
        *(f"    {name}" for name in names),
        "",
        reader.gettext("Subject: %(subject)s", subject=printable(held.subject)),
        reader.gettext("From: %(sender)s", sender=printable(held.author)),
        reader.gettext("Reference: %(id)s", id=held.id),
        "",
        reader.gettext(
            "If it should go out, give that reference to %(address)s.", address=postmaster(config)
        ),
        reader.gettext("Otherwise it will be deleted on %(date)s.", date=reader.date(held.expires)),
        "",
        reader.gettext(
            "If you did not send it, somebody else may be using your account. Change your password."
        ),
    )
    return "\n".join(lines) + "\n"
