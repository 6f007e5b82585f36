"""The held mail, whether it lies in this host's folder or in the shared database.

Where a `recipient` is given, as in a query, only that person's part of the message is seen or touched.
For a `tenant`, the same goes for all their people, and other mail is as if it were not there.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.history.database import NotFoundError
from mailguard.records.history.settlements import Settlement, note_fates
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery, IndexEntry, find, recipient_test
from mailguard.records.quarantine.envelope import SETTLED, DamagedError, HeldEnvelope
from mailguard.records.quarantine.shared import SharedStorage, open_shared
from mailguard.records.quarantine.sharing import note_count
from mailguard.records.quarantine.spool import Spool
from mailguard.records.quarantine.storage import BusyError, Claim, Storage, not_held, save_or_remove
from mailguard.store.db.database import NoStoreError, StoreError
from mailguard.store.lessons import chunks

log = logging.getLogger(__name__)

_AT_ONCE = 500


class Listing(NamedTuple):
    messages: list[HeldMessage]
    total: int
    """How many match, on all pages."""
    warning: str
    """Says so if the search could see only what is still on this host."""


class Quarantine:
    def __init__(self, config: Config, tenant: str = "") -> None:
        self._config, self._spool, self._tenant = config, Spool(config.state_dir), tenant
        self._is_tenants = (lambda address: config.tenancy.of(address) == tenant) if tenant else None

    def count(self) -> int:
        if self._tenant:
            return len(self._find(HeldQuery()))
        with self._shared() as shared:
            return len(self._spool.ids()) + (shared.count() if shared else 0)

    def search(self, query: HeldQuery, start: int = 0, limit: int | None = None) -> Listing:
        """Newest first."""
        try:
            entries, warning = self._find(query), ""
        except StoreError as error:
            if not (entries := find([self._spool], query, self._config.people, self._is_tenants)):
                raise
            warning = "Only what is still on this host is listed" + ("" if self._tenant else f": {error}")
        return Listing(
            [entry.described(self._config) for entry in entries[start:][:limit]], len(entries), warning
        )

    def ids(self, query: HeldQuery) -> list[str]:
        return [entry.id for entry in self._find(query)]

    def unreadable(self) -> list[str]:
        """The ids of what no search can find, as the envelope is damaged."""
        with self._storages() as storages:
            suspects = {mail_id for storage in storages for mail_id in storage.stamps()}
            suspects -= {entry.id for entry in find(storages, HeldQuery(), self._config.people)}
            return sorted(
                mail_id for mail_id in suspects if any(storage.has(mail_id) for storage in storages)
            )

    def has(self, mail_id: str) -> bool:
        if self._tenant:
            with contextlib.suppress(NotFoundError):
                return bool(self.read(mail_id))
            return False
        if self._spool.has(mail_id):
            return True
        with self._shared() as shared:
            return bool(shared and shared.has(mail_id))

    def read(self, mail_id: str, recipient: str = "") -> tuple[HeldMessage, bytes]:
        is_theirs = self._recipient_test(recipient)
        try:
            held, raw = self._read(mail_id)
        except DamagedError:
            if self._tenant:  # Nothing says whose it is.
                raise not_held(mail_id) from None
            raise
        if not (entry := IndexEntry.of(held).only(is_theirs)):
            raise not_held(mail_id)
        return entry.described(self._config), raw

    @contextlib.contextmanager
    def settling(self, mail_id: str, recipient: str) -> Iterator[tuple[Claim, HeldEnvelope, list[int]]]:
        """The claim, the envelope and the places of the recipients meant. What is changed is then synced."""
        is_theirs = self._recipient_test(recipient)
        with self._claim(mail_id) as claim:
            held = claim.envelope()
            yield claim, held, _places(held, is_theirs)
            self._spool.sync()

    def delete_all(
        self,
        ids: Sequence[str],
        recipient: str = "",
        should_stop: Callable[[], bool] = bool,
        deleted: Callable[[dict[str, list[str]]], object] = bool,
    ) -> Iterator[tuple[str, Exception | None]]:
        """Each id once it is dealt with, and the error if it was not deleted.

        `deleted` is told, a batch at a time, for which recipients each message went.
        """
        is_theirs = self._recipient_test(recipient)
        for some in chunks(ids, _AT_ONCE):
            if should_stop():
                return
            settled, errors, readers = [], dict[str, Exception](), dict[str, list[str]]()
            # What is still in the folder can be deleted while the database is down.
            with contextlib.nullcontext() if all(map(self._spool.has, some)) else self._shared() as shared:
                for mail_id in some:
                    try:
                        with self._claim(mail_id, shared) as claim:
                            theirs = list(filter(is_theirs, _waiting_recipients(claim)))
                            settled += self._delete(claim, mail_id, recipient, is_theirs)
                            readers[mail_id] = theirs
                    except (MailguardError, OSError) as error:
                        errors[mail_id] = error
            deleted(readers)
            self._spool.sync()
            note_fates(self._config, settled)
            yield from ((mail_id, errors.get(mail_id)) for mail_id in some)

    def erase(self, is_theirs: Callable[[HeldEnvelope, str], bool]) -> int:
        """Take every trace of such recipients off the envelopes. Returns how many messages had one."""
        count = 0

        def others(held: HeldEnvelope) -> list[int]:
            return [place for place, to in enumerate(held.recipients) if not is_theirs(held, to.text)]

        with self._storages() as storages:
            for storage in storages:
                everything = storage.envelopes(list(storage.stamps()))
                for mail_id in [held.id for held in everything if len(others(held)) < len(held.recipients)]:
                    with contextlib.suppress(NotFoundError), storage.claim(mail_id) as claim:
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

    def _expire(self, storage: Storage, ids: list[str]) -> None:
        days = self._config.quarantine.days
        for some in chunks(ids, _AT_ONCE):
            expired = []
            for mail_id in some:
                try:
                    with storage.claim(mail_id) as claim:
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
        if not (recipient or self._tenant):
            claim.remove()
            log.info("id=%s deleted from the quarantine", mail_id)
            return [Settlement(mail_id, "deleted")]
        held = claim.envelope()
        save_or_remove(claim, held.with_state(places := _places(held, is_theirs), SETTLED))
        whom = recipient or ",".join([held.recipients[place].text for place in places])
        log.info("id=%s deleted from the quarantine for <%s>", mail_id, printable(whom))
        return [Settlement(mail_id, "deleted", held.recipients[place].text) for place in places]

    def _read(self, mail_id: str) -> tuple[HeldEnvelope, bytes]:
        try:
            return self._spool.read(mail_id)
        except NotFoundError:
            with self._shared() as shared:
                if not shared:
                    raise
                return shared.read(mail_id)

    def _recipient_test(self, recipient: str) -> Callable[[str], bool]:
        is_meant, is_tenants = recipient_test(recipient, self._config.people), self._is_tenants
        return (lambda address: is_tenants(address) and is_meant(address)) if is_tenants else is_meant

    def _find(self, query: HeldQuery) -> list[IndexEntry]:
        with self._storages() as storages:
            return find(storages, query, self._config.people, self._is_tenants)

    @contextlib.contextmanager
    def _storages(self) -> Iterator[list[Storage]]:
        """The folder and then the database: in the order in which mail moves, so none is missed."""
        with self._shared() as shared:
            yield [self._spool, shared] if shared else [self._spool]

    @contextlib.contextmanager
    def _shared(self) -> Iterator[SharedStorage | None]:
        with contextlib.ExitStack() as stack:
            shared = None
            if self._config.store.url:
                with contextlib.suppress(NoStoreError):
                    shared = stack.enter_context(open_shared(self._config))
            yield shared

    @contextlib.contextmanager
    def _claim(self, mail_id: str, shared: SharedStorage | None = None) -> Iterator[Claim]:
        """What is still in the folder can be had while the database is down."""
        if self._tenant:
            self.read(mail_id)  # Another tenant's message must not be locked, nor be seen to be busy.
        with contextlib.ExitStack() as stack:
            claim: Claim
            try:
                claim = stack.enter_context(self._spool.claim(mail_id))
            except NotFoundError:
                if not (shared := shared or stack.enter_context(self._shared())):
                    raise
                claim = stack.enter_context(shared.claim(mail_id))
            yield claim


def _places(held: HeldEnvelope, is_theirs: Callable[[str], bool]) -> list[int]:
    if places := [place for place in held.waiting if is_theirs(held.recipients[place].text)]:
        return places
    raise not_held(held.id)


def _waiting_recipients(claim: Claim) -> list[str]:
    """A message whose envelope cannot be read can still be deleted."""
    with contextlib.suppress(DamagedError):
        held = claim.envelope()
        return [held.recipients[place].text for place in held.waiting]
    return []


def _parties(claim: Claim) -> str:
    try:
        held = claim.envelope()
    except DamagedError:
        return "its envelope was damaged"
    recipients = ",".join([held.recipients[place].text for place in held.waiting])
    return f"from <{printable(held.sender.text)}> to <{printable(recipients)}>"
