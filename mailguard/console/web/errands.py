"""Work on held mail that may take minutes. It must never use up the threads that answer requests."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from flask import abort

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.records.quarantine.allowing import allow_author
from mailguard.records.quarantine.manager import NextHopError, Quarantine
from mailguard.records.quarantine.shelf import BusyError

log = logging.getLogger(__name__)

Deed = Literal["release", "allow", "delete"]
"""`allow` releases, and then puts the author on the allow list."""

_MOST_ERRANDS = 16
_MOST_REMARKS = 3
_PATIENCE_SECONDS = 5
# Half of the server's threads.
_waiting_requests = threading.BoundedSemaphore(4)


@contextlib.contextmanager
def release_slot() -> Iterator[None]:
    """For a request that waits for the next hop itself."""
    if not _waiting_requests.acquire(timeout=1):
        abort(503, "Other releases are waiting for the next hop. Try again shortly.")
    try:
        yield
    finally:
        _waiting_requests.release()


class Errand:
    """One deed on some messages, in a thread of its own."""

    def __init__(self, config: Config, deed: Deed, ids: Sequence[str], recipient: str) -> None:
        self.name, self.deed, self.ids = os.urandom(8).hex(), deed, ids
        self.done = self.failed = 0
        self.troubles: list[str] = []
        self.allowed: list[str] = []
        self.stopping, self.finished = threading.Event(), threading.Event()
        self._config, self._recipient = config, recipient

    def covers(self, deed: Deed, ids: Sequence[str], recipient: str) -> bool:
        """Whether that only asks again for what this is doing, or has done."""
        is_sound = not self.finished.is_set() or self.done == len(self.ids)
        return is_sound and (deed, list(ids), recipient) == (self.deed, self.ids, self._recipient)

    def wait_a_moment(self) -> None:
        if _waiting_requests.acquire(blocking=False):
            self.finished.wait(_PATIENCE_SECONDS)
            _waiting_requests.release()

    def run(self) -> None:
        quarantine = Quarantine(self._config)
        try:
            if self.deed == "delete":
                for _, error in quarantine.delete_all(self.ids, self._recipient, self.stopping.is_set):
                    self._count(error)
            else:
                self._release_all(quarantine)
        except (MailguardError, OSError) as error:
            self._count(error)
        except Exception:
            log.exception("the console could not %s held mail", self.deed)
            self._remark("It met a fault. The log has the cause.")
        finally:
            self.finished.set()

    def _release_all(self, quarantine: Quarantine) -> None:
        for mail_id in self.ids:
            if self.stopping.is_set():
                return
            try:
                release = quarantine.release(mail_id, self._recipient)
            except NextHopError:
                raise
            except (MailguardError, OSError) as error:
                self._count(error)
                continue
            self._count(None)
            self._remark(release.warning)
            if self.deed == "allow":
                try:
                    self.allowed.append(allow_author(self._config, release.authors, self._recipient))
                except (MailguardError, OSError) as error:
                    self._remark(f"Its sender was not allowed: {error}")

    def _count(self, error: Exception | None) -> None:
        self.done, self.failed = self.done + (not error), self.failed + bool(error)
        self._remark(str(error or ""))

    def _remark(self, trouble: str) -> None:
        if trouble and trouble not in self.troubles and len(self.troubles) < _MOST_REMARKS:
            self.troubles.append(trouble)


class Errands:
    """Those under way, and those whose end has yet to be reported."""

    def __init__(self) -> None:
        self._errands: list[Errand] = []
        self._lock = threading.Lock()

    def start(self, config: Config, deed: Deed, ids: Sequence[str], recipient: str) -> Errand:
        with self._lock:
            if twin := next((one for one in self._errands if one.covers(deed, ids, recipient)), None):
                return twin
            running = self.running()
            if len(running) >= _MOST_ERRANDS:
                raise BusyError("Too much is under way already. Try again when some of it is done.")
            # Another button must not send a second copy when the first ends in doubt.
            taken = {one for errand in running for one in errand.ids}
            if not (ids := [one for one in dict.fromkeys(ids) if one not in taken]):
                raise BusyError("That is under way already.")
            self._errands.append(errand := Errand(config, deed, ids, recipient))
        threading.Thread(target=errand.run, daemon=True).start()
        return errand

    def running(self) -> list[Errand]:
        return [errand for errand in self._errands if not errand.finished.is_set()]

    def take_finished(self) -> list[Errand]:
        with self._lock:
            finished = [errand for errand in self._errands if errand.finished.is_set()]
            self._errands = [errand for errand in self._errands if errand not in finished]
        return finished

    def finish(self, seconds: float) -> None:
        """Let each end the message that it is at."""
        deadline, running = time.monotonic() + seconds, self.running()
        for errand in running:
            errand.stopping.set()
        for errand in running:
            errand.finished.wait(max(deadline - time.monotonic(), 0))


errands = Errands()
