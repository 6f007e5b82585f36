"""What an administrator does with held mail: look at it, release it or delete it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

import msgspec

from mailguard.config import Config
from mailguard.delivery.passes import issue_pass
from mailguard.delivery.submit import submit
from mailguard.delivery.transaction import Address
from mailguard.errors import MailguardError
from mailguard.features.passages import passages_of
from mailguard.history.database import History, NotFoundError, open_history
from mailguard.message.authresults import ResultsEdit
from mailguard.message.marking import mark
from mailguard.message.parsed import ParsedMessage
from mailguard.plumbing.safetext import printable
from mailguard.quarantine.rescanning import objection_to_release
from mailguard.quarantine.spool import Held, Spool
from mailguard.training.intake import Material
from mailguard.training.trainer import Teaching, open_trainer
from mailguard.verdict import RELEASED

log = logging.getLogger(__name__)


class NotDeliveredError(MailguardError):
    """A release failed for some recipients, for whom the message is still held."""


class HeldMessage(msgspec.Struct, frozen=True):
    """A message in the quarantine."""

    id: str
    time: datetime
    expires: datetime
    sender: str
    recipients: list[str]
    author: str
    subject: str
    score: float


class Release(msgspec.Struct, frozen=True):
    """A message that was delivered. `warning` says why it could not be learned, if so."""

    id: str
    recipients: list[str]
    reply: str
    warning: str


class Quarantine:
    def __init__(self, config: Config) -> None:
        self._config, self.spool = config, Spool(config.state_dir)

    def listing(self, before: str = "", limit: int | None = None) -> list[HeldMessage]:
        return [self._describe(held) for held in islice(self.spool.envelopes(before), limit)]

    def read(self, mail_id: str) -> tuple[HeldMessage, bytes]:
        with self._naming_the_host(mail_id):
            held, raw = self.spool.read(mail_id)
        return self._describe(held), raw

    def release(self, mail_id: str) -> Release:
        with self._naming_the_host(mail_id), self.spool.claim(mail_id):
            held, raw = self.spool.read(mail_id)
            if objection := objection_to_release(self._config, raw):
                raise NotDeliveredError(f"{mail_id} is still held: {objection}")
            material = self._material(held, raw)
            trace = issue_pass(self._config.state_dir, material.digest) + held.trace.encode()
            genuine, own_name = (
                0 if held.from_stranger else held.genuine_results,
                self._config.server.name.lower(),
            )
            edit = ResultsEdit(
                self._config.people.server_names,
                genuine,
                own_name if held.results_header else "",
                held.results_header,
            )
            head, rest = mark(raw, RELEASED, held.id, "", trace, edit)
            replies = asyncio.run(submit(self._config, held.sender, held.recipients, head, rest, held.origin))
            failed = [
                (to, told) for to, told in zip(held.recipients, replies, strict=True) if not told.accepted
            ]
            self.spool.keep_for([to for to, _ in failed], held, raw)
        warning = self._teach(material) if len(failed) < len(replies) else ""
        reached = {
            to.text: str(told) for to, told in zip(held.recipients, replies, strict=True) if told.accepted
        }
        self._note(lambda history: history.note_released(mail_id, reached))
        if failed:
            causes = "; ".join(f"<{printable(to.text)}>: {printable(str(told))}" for to, told in failed[:20])
            others = ", but reached its other recipients" if len(failed) < len(replies) else ""
            raise NotDeliveredError(f"{mail_id} was not delivered and is still held for {causes}{others}")
        reply = printable(str(replies[0]))
        log.info("id=%s released from the quarantine: %s", mail_id, reply)
        taught = "" if warning else "ham"
        self._note(lambda history: history.amend(mail_id, status="released", reply=reply, taught=taught))
        return Release(mail_id, _texts(held.recipients), reply, warning)

    def delete(self, mail_id: str) -> None:
        with self._naming_the_host(mail_id):
            self.spool.delete(mail_id)
        log.info("id=%s deleted from the quarantine", mail_id)
        self._note_discarded(mail_id, "deleted")

    def expire(self) -> None:
        days = self._config.quarantine.days
        for held in self.spool.expire(days):
            sender, recipients = printable(held.sender.text), printable(",".join(_texts(held.recipients)))
            log.info(
                "id=%s expired from the quarantine after %d days: from <%s> to <%s>",
                held.id,
                days,
                sender,
                recipients,
            )
            self._note_discarded(held.id, "expired")

    def _material(self, held: Held, raw: bytes) -> Material:
        message = ParsedMessage(raw, self._config.filter.subject_tag)
        found = [(place.encode(), text.encode()) for place, text in held.check_passages]
        return Material(message.digest, passages_of(message) + found)

    def _teach(self, material: Material) -> str:
        """Mail must get through while the store is down, so a failure is only a warning."""
        try:
            with open_trainer(self._config) as trainer:
                trainer.learn([Teaching(material, "ham", teacher="release")])
        except (MailguardError, OSError) as error:
            return f"It could not be learned as ham: {error}"
        return ""

    def _note_discarded(self, mail_id: str, status: str) -> None:
        self._note(lambda history: history.note_discarded(mail_id, status))

    def _note(self, change: Callable[[History], None]) -> None:
        with contextlib.suppress(MailguardError, OSError), open_history(self._config) as history:
            change(history)

    @contextlib.contextmanager
    def _naming_the_host(self, mail_id: str) -> Iterator[None]:
        """If the message is not here, have the error say where it is."""
        try:
            yield
        except NotFoundError as error:
            try:
                with open_history(self._config) as history:
                    entry = history.entry(mail_id)
            except (MailguardError, OSError):
                raise error from None
            if entry.status != "quarantined":
                raise NotFoundError(f"{error}: it was {entry.status}") from None
            if entry.via == "milter":
                raise NotFoundError(f"{error}: the mail server of {entry.host} holds it") from None
            if entry.host != self._config.server.name:
                raise NotFoundError(f"{error}: {entry.host} holds it, so ask there") from None
            raise

    def _describe(self, held: Held) -> HeldMessage:
        since = datetime.fromtimestamp(int(held.held_at), UTC)
        expires = since + timedelta(self._config.quarantine.days)
        envelope = printable(held.sender.text), _texts(held.recipients)
        return HeldMessage(
            held.id, since, expires, *envelope, printable(held.author), printable(held.subject), held.score
        )


def _texts(addresses: list[Address]) -> list[str]:
    return [printable(address.text) for address in addresses]
