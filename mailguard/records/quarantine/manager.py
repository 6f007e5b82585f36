"""What is done with held mail: find it, look at it, release it or delete it.

Where a `recipient` is given, as in a query, only that person's claim to the message is seen or touched.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence

import msgspec

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.faults import log_skipped
from mailguard.core.safetext import printable
from mailguard.delivery.reply import Reply
from mailguard.learning.training.correspondents import learn_release
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.records.history.database import NotFoundError, open_history
from mailguard.records.quarantine.catalogue import (
    Card,
    HeldMessage,
    HeldQuery,
    find,
    is_virus,
    needs_administrator,
    recipient_test,
)
from mailguard.records.quarantine.fates import Settlement, note_fates
from mailguard.records.quarantine.held import SETTLED, DamagedError, Held
from mailguard.records.quarantine.release import NotDeliveredError, deliver, keep, material_of
from mailguard.records.quarantine.shared import SharedShelf, open_shared
from mailguard.records.quarantine.sharing import note_count
from mailguard.records.quarantine.shelf import BusyError, Claim, Shelf, not_held
from mailguard.records.quarantine.spool import Spool
from mailguard.store.db.database import NoStoreError, StoreError
from mailguard.store.lessons import chunks, layer_of

__all__ = ["NextHopError", "NotAllowedError", "NotDeliveredError", "Quarantine", "Release"]

log = logging.getLogger(__name__)

_AT_ONCE = 500
_MOST_CAUSES = 20


class NextHopError(NotDeliveredError):
    """The next hop is down or silent, so another message would fare no better."""


class NotAllowedError(MailguardError):
    """Only an administrator may release it."""


class Release(msgspec.Struct, frozen=True):
    """A message that was delivered. `warning` says why it was not learned, if so."""

    id: str
    recipients: list[str]
    reply: str
    warning: str
    authors: list[str]
    """The addresses in its From header."""


class Quarantine:
    def __init__(self, config: Config) -> None:
        self._config, self._spool = config, Spool(config.state_dir)
        self.warning = ""
        """Says so if the last search could see only what is still on this host."""

    def count(self) -> int:
        with self._shared() as shared:
            return len(self._spool.ids()) + (shared.count() if shared else 0)

    def search(
        self, query: HeldQuery, start: int = 0, limit: int | None = None
    ) -> tuple[list[HeldMessage], int]:
        """Some of what matches, newest first, and how many match in all."""
        try:
            cards, self.warning = self._find(query), ""
        except StoreError as error:
            if not (cards := find([self._spool], query, self._config.people)):
                raise
            self.warning = f"Only what is still on this host is listed: {error}"
        return [card.described(self._config) for card in cards[start:][:limit]], len(cards)

    def ids(self, query: HeldQuery) -> list[str]:
        return [card.id for card in self._find(query)]

    def unreadable(self) -> list[str]:
        """The ids of what no search can find, as the envelope is damaged."""
        with self._shelves() as shelves:
            suspects = {one for shelf in shelves for one in shelf.stamps()}
            suspects -= {card.id for card in find(shelves, HeldQuery(), self._config.people)}
            return sorted(one for one in suspects if any(shelf.has(one) for shelf in shelves))

    def has(self, mail_id: str) -> bool:
        if self._spool.has(mail_id):
            return True
        with self._shared() as shared:
            return bool(shared and shared.has(mail_id))

    def read(self, mail_id: str, recipient: str = "") -> tuple[HeldMessage, bytes]:
        with self._saying_where(mail_id, recipient):
            try:
                held, raw = self._spool.read(mail_id)
            except NotFoundError:
                with self._shared() as shared:
                    if not shared:
                        raise
                    held, raw = shared.read(mail_id)
        if not (card := Card.of(held).only(recipient_test(recipient, self._config.people))):
            raise not_held(mail_id)
        return card.described(self._config), raw

    def release(self, mail_id: str, recipient: str = "", by_recipient: bool = False) -> Release:
        """It is learned as ham: for the site, or with `by_recipient` for the one who asked."""
        with self._saying_where(mail_id, recipient), self._claim(mail_id) as claim:
            held = claim.envelope()
            places = _places(held, recipient_test(recipient, self._config.people))
            rules = [held.reasons[place].rule for place in places]
            if by_recipient and any(map(needs_administrator, rules)):
                raise NotAllowedError("only an administrator can release this message")
            replies, message = deliver(self._config, claim, held, places)
            self._spool.sync()
        answers = [(held.recipients[place].text, told) for place, told in zip(places, replies, strict=True)]
        reached = [Settlement(mail_id, "released", to, str(told)) for to, told in answers if told.accepted]
        names, warning = [printable(to, 320) for to, told in answers if told.accepted], ""
        if reached:
            reply = printable(reached[0].reply)
            log.info("id=%s released from the quarantine to <%s>: %s", mail_id, ",".join(names), reply)
            note_fates(self._config, reached)
            if any(map(is_virus, rules)):
                warning = "It was held as a virus, so it was not learned."
            else:
                readers = [to for to, told in answers if told.accepted]
                try:
                    material = material_of(held, message)
                except Exception as error:
                    log_skipped(f"the lesson of id={mail_id}", error)
                    warning = "It could not be read, so it was not learned."
                else:
                    warning = self._teach(material, recipient if by_recipient else "", readers)
        if len(reached) < len(answers):
            is_down = any(told.cause for told in replies)
            raise (NextHopError if is_down else NotDeliveredError)(_failure(mail_id, answers))
        return Release(mail_id, names, reply, warning, list(message.authors))

    def delete(self, mail_id: str, recipient: str = "") -> None:
        with self._saying_where(mail_id, recipient), self._claim(mail_id) as claim:
            settled = self._delete(claim, mail_id, recipient, recipient_test(recipient, self._config.people))
        self._spool.sync()
        note_fates(self._config, settled)

    def delete_all(
        self, ids: Sequence[str], recipient: str = "", should_stop: Callable[[], bool] = bool
    ) -> Iterator[tuple[str, Exception | None]]:
        """Each id once it is dealt with, and the error if it was not deleted."""
        is_theirs = recipient_test(recipient, self._config.people)
        for some in chunks(ids, _AT_ONCE):
            if should_stop():
                return
            settled, errors = [], dict[str, Exception]()
            with self._shared() as shared:
                for mail_id in some:
                    try:
                        with self._claim(mail_id, shared) as claim:
                            settled += self._delete(claim, mail_id, recipient, is_theirs)
                    except (MailguardError, OSError) as error:
                        errors[mail_id] = error
            self._spool.sync()
            note_fates(self._config, settled)
            yield from ((mail_id, errors.get(mail_id)) for mail_id in some)

    def disown(self, person: str) -> int:
        """Take every trace of this recipient off the envelopes. Returns how many messages had one."""
        people, count = self._config.people, 0

        def others(held: Held) -> list[int]:
            return [place for place, to in enumerate(held.recipients) if people.person(to.text) != person]

        with self._shelves() as shelves:
            for shelf in shelves:
                everything = shelf.envelopes(list(shelf.stamps()))
                for mail_id in [one.id for one in everything if len(others(one)) < len(one.recipients)]:
                    with contextlib.suppress(NotFoundError), shelf.claim(mail_id) as claim:
                        held = claim.envelope()
                        if set(places := others(held)) & set(held.waiting):
                            claim.save_envelope(held.only_for(places))
                        else:
                            claim.remove()
                        count += 1
        self._spool.sync()
        return count

    def expire(self, horizon: Horizon) -> None:
        self._expire(self._spool, self._spool.due(horizon))
        self._spool.tidy()
        with self._shared() as shared:
            if shared:
                self._expire(shared, shared.due(horizon))
                shared.tidy(horizon)
                note_count(self._config.state_dir, shared.count())

    def _expire(self, shelf: Shelf, ids: list[str]) -> None:
        days = self._config.quarantine.days
        for some in chunks(ids, _AT_ONCE):
            expired = []
            for mail_id in some:
                try:
                    with shelf.claim(mail_id) as claim:
                        parties = _parties(claim)
                        claim.remove()
                except (NotFoundError, BusyError):
                    continue
                except StoreError:
                    raise
                except (MailguardError, OSError) as error:
                    log.warning("id=%s cannot be expired: %s", mail_id, error)
                    continue
                log.info("id=%s expired from the quarantine after %d days: %s", mail_id, days, parties)
                expired.append(Settlement(mail_id, "expired"))
            note_fates(self._config, expired)

    def _delete(
        self, claim: Claim, mail_id: str, recipient: str, is_theirs: Callable[[str], bool]
    ) -> list[Settlement]:
        if not recipient:
            claim.remove()
            log.info("id=%s deleted from the quarantine", mail_id)
            return [Settlement(mail_id, "deleted")]
        held = claim.envelope()
        keep(claim, held.with_state(places := _places(held, is_theirs), SETTLED))
        log.info("id=%s deleted from the quarantine for <%s>", mail_id, printable(recipient))
        return [Settlement(mail_id, "deleted", held.recipients[place].text) for place in places]

    def _find(self, query: HeldQuery) -> list[Card]:
        with self._shelves() as shelves:
            return find(shelves, query, self._config.people)

    @contextlib.contextmanager
    def _shelves(self) -> Iterator[list[Shelf]]:
        """In the order in which mail moves, so that none is missed on its way."""
        with self._shared() as shared:
            yield [self._spool, shared] if shared else [self._spool]

    @contextlib.contextmanager
    def _shared(self) -> Iterator[SharedShelf | None]:
        with contextlib.ExitStack() as stack:
            shared = None
            if self._config.store.url:
                with contextlib.suppress(NoStoreError):
                    shared = stack.enter_context(open_shared(self._config))
            yield shared

    @contextlib.contextmanager
    def _claim(self, mail_id: str, shared: SharedShelf | None = None) -> Iterator[Claim]:
        """What is still in the folder can be had while the database is down."""
        with contextlib.ExitStack() as stack:
            claim: Claim
            try:
                claim = stack.enter_context(self._spool.claim(mail_id))
            except NotFoundError:
                if not (shared := shared or stack.enter_context(self._shared())):
                    raise
                claim = stack.enter_context(shared.claim(mail_id))
            yield claim

    def _teach(self, material: Material, releaser: str, readers: list[str]) -> str:
        """Mail must get through while the store is down, so a failure is only a warning."""
        person = self._config.people.person
        try:
            with open_trainer(self._config) as trainer:
                if releaser:
                    trainer.learn([Teaching(material, "ham", teacher="release")], layer_of(person(releaser)))
                else:
                    learn_release(trainer, material, map(person, readers))
        except (MailguardError, OSError) as error:
            return f"It could not be learned as ham: {error}"
        return ""

    @contextlib.contextmanager
    def _saying_where(self, mail_id: str, recipient: str) -> Iterator[None]:
        """If the message is not here, have the error tell an administrator what became of it."""
        try:
            yield
        except NotFoundError as error:
            if recipient:
                raise
            try:
                with open_history(self._config) as history:
                    entry = history.entry(mail_id)
            except (MailguardError, OSError):
                raise error from None
            if entry.status != "quarantined":
                fate = "delivered to some of its recipients" if entry.status == "partial" else entry.status
                raise NotFoundError(f"{error}: it was {fate}") from None
            if entry.host != self._config.server.name:
                raise NotFoundError(f"{error}: {entry.host} holds it, so ask there") from None
            raise


def _places(held: Held, is_theirs: Callable[[str], bool]) -> list[int]:
    if places := [place for place in held.waiting if is_theirs(held.recipients[place].text)]:
        return places
    raise not_held(held.id)


def _parties(claim: Claim) -> str:
    try:
        held = claim.envelope()
    except DamagedError:
        return "its envelope was damaged"
    recipients = ",".join([held.recipients[place].text for place in held.waiting])
    return f"from <{printable(held.sender.text)}> to <{printable(recipients)}>"


def _failure(mail_id: str, answers: list[tuple[str, Reply]]) -> str:
    failed = [(to, told) for to, told in answers if not told.accepted]
    causes = "; ".join(f"<{printable(to)}>: {printable(str(told))}" for to, told in failed[:_MOST_CAUSES])
    others = ", but reached its other recipients" if len(failed) < len(answers) else ""
    if any(told.in_doubt for _, told in failed):
        fate = "may have been delivered, as the next hop took it and did not answer. It"
    else:
        fate = "was not delivered and"
    return f"{mail_id} {fate} is still held for {causes}{others}"
