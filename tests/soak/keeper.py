"""The quarantine's administrator, who enters held mail in the ledger and then releases or deletes it."""

import contextlib

from mailguard.records.history.database import NotFoundError
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.shared import open_shared
from mailguard.records.quarantine.spool import Spool
from mailguard.records.quarantine.storage import BusyError
from mailguard.services.release import NotDeliveredError, release
from mailguard.store.db.database import NoStoreError, StoreError
from tests.soak.ledger import BARRED
from tests.support.actors import admin


class Keeper:
    def __init__(self, rig):
        self._rig, self._ledger = rig, rig.ledger
        self.found = {}
        """The number of each message that is in the ledger and still held, by id."""
        self._gone, self._taught = set(), set()

    def look(self, everywhere=False):
        """With PostgreSQL, mail is left to reach the database unless `everywhere` is set."""
        config = self._rig.config
        if everywhere or not config.store.url:
            self._look_at(Spool(config.state_dir), is_final=not config.store.url)
        if config.store.url:
            with contextlib.suppress(NoStoreError), open_shared(config) as shared:
                self._look_at(shared, is_final=True)

    def _look_at(self, shelf, is_final):
        for mail_id in shelf.stamps().keys() - self.found.keys():
            if mail_id not in self._gone:
                with contextlib.suppress(NotFoundError):
                    self.found[mail_id] = self._ledger.quarantined(shelf.read(mail_id)[1])
            elif is_final:
                self._ledger.problems.append(f"{mail_id} is still held after its release or deletion")

    def ids(self, kind):
        kinds = self._ledger.kinds
        return [one for one, number in self.found.items() if number is not None and kinds[number] == kind]

    def release(self, mail_id):
        """Whether it went. If not, it must still be held."""
        try:
            done = release(admin(self._rig.config), mail_id)
        except (NotDeliveredError, BusyError, StoreError):
            self._ledger.note("releases put off")
            return False
        except NotFoundError:
            raise AssertionError(f"held messages were lost, such as {mail_id}") from None
        self.note_release(mail_id, is_learned=not done.warning)
        return True

    def note_release(self, mail_id, is_learned):
        self._gone.add(mail_id)
        self._ledger.released.add(number := self.found.pop(mail_id))
        if is_learned and number not in self._taught:
            self._taught.add(number)
            self._rig.lessons += 1

    def note_deletion(self, mail_id):
        self._gone.add(mail_id)
        del self.found[mail_id]
        self._ledger.note("deleted")

    def clear(self):
        """What a busy machine keeps from being done now is done the next time."""
        with contextlib.suppress(StoreError):
            self.look()
            kept = {mail_id for mail_id in self.ids(BARRED) if not self.release(mail_id)}
            for mail_id, error in Quarantine(self._rig.config).delete_all(list(self.found.keys() - kept)):
                assert not isinstance(error, NotFoundError), f"held messages were lost, such as {mail_id}"
                if error:
                    self._ledger.note("deletions put off")
                if not error or not Quarantine(self._rig.config).has(mail_id):
                    self.note_deletion(mail_id)
