"""TELL: learning and forgetting at a client's request."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from os import EX_DATAERR, EX_PROTOCOL, EX_TEMPFAIL

from mailguard.config import Config
from mailguard.core.addresses import parse_user
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import Label
from mailguard.learning.mailboxes import Message
from mailguard.learning.training.messages import UnreadableMailError
from mailguard.records.history.recalls import is_being_moved
from mailguard.server.frontends.spamd.answers import OK
from mailguard.server.frontends.spamd.request import RefusalError, Request
from mailguard.services.actor import Operator
from mailguard.services.lessons import forget_messages, teach_message
from mailguard.store.db.database import NoStoreError

log = logging.getLogger(__name__)

_LABELS: dict[str, Label] = {"spam": "spam", "ham": "ham"}
# A lesson may wait long for its turn at the store, so it must not take a thread that mail needs.
_TEACHER = ThreadPoolExecutor(1, "lessons")


async def tell(config: Config, request: Request, raw: bytes) -> bytes:
    """`remote` asks for a report to outside services. None is made, and the answer claims none."""
    learn, forget = ("local" in request.headers.get(name, "").lower() for name in ("set", "remove"))
    label = _LABELS.get(request.headers.get("message-class", "").lower()) if learn else None
    if learn and (forget or not label):
        raise RefusalError(EX_PROTOCOL, "Set needs a Message-class of spam or ham, and excludes Remove")
    if not learn and not forget:
        return OK + b"\r\n"
    try:
        person = config.people.person(parse_user(request.user)) if "user" in request.headers else ""
    except ValueError:
        raise RefusalError(EX_PROTOCOL, "User must be a mail address or a login name") from None
    person = person if "@" in person or config.tenancy.of_person(person) else ""
    try:
        loop = asyncio.get_running_loop()
        changed = await loop.run_in_executor(_TEACHER, _teach, config, raw, label, person)
    except UnreadableMailError as error:
        raise RefusalError(EX_DATAERR, str(error)) from None
    except (MailguardError, OSError) as error:
        log.error("a spamd client's lesson was not stored: %s", error)
        raise RefusalError(EX_TEMPFAIL, "The store cannot be changed now") from None
    if not changed:
        return OK + b"\r\n"
    done = f"learned a message as {label}" if label else "forgot a message"
    log.info("spamd: %s for %s", done, printable(person, 320) or "the site")
    return OK + (b"DidSet" if label else b"DidRemove") + b": local\r\n\r\n"


def _teach(config: Config, raw: bytes, label: Label | None, person: str) -> bool:
    """Whether anything changed. Without a label, the message is forgotten."""
    # IMAPSieve reports a recall's moves as it does a user's, before the move is answered.
    if label and is_being_moved(config, raw):
        return False
    client = Operator(config, "spamd", "spamd", "helpdesk")
    try:
        if not label:
            return forget_messages(client, [Message("a request from spamd", raw)], person)[0] > 0
        outcome = teach_message(client, raw, label, person)
        return outcome.new + outcome.corrected > 0
    except NoStoreError:
        return False
