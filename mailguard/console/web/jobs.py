"""Work that may take minutes. It must never use up the threads that answer requests."""

import contextlib
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from flask import abort

from mailguard.core.errors import MailguardError
from mailguard.core.statedir import make_private_dir, touch_private
from mailguard.core.verdict import Label
from mailguard.records.quarantine.storage import BusyError
from mailguard.services.actor import Actor, Needs, cause_for
from mailguard.services.held_mail import delete_all
from mailguard.services.outlook import Outlook
from mailguard.services.release import NextHopError, Release, release
from mailguard.services.senders import add_author
from mailguard.store.list_entries import ListEntry

log = logging.getLogger(__name__)

Operation = Literal["release", "allow", "delete"]
"""`allow` releases, and then puts the author on the allow list."""

_MOST_JOBS = 16
_MOST_TROUBLES = 3
_PATIENCE_SECONDS = 5
# Half of the server's threads.
_waiting_requests = threading.BoundedSemaphore(4)


@contextlib.contextmanager
def release_slot() -> Iterator[None]:
    """For a request that waits for the next hop, or for the mailboxes, itself."""
    if not _waiting_requests.acquire(timeout=1):
        abort(503, "Other requests are waiting for the mail server. Try again shortly.")
    try:
        yield
    finally:
        _waiting_requests.release()


class _Work:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.stopping, self.finished = threading.Event(), threading.Event()
        self.name = os.urandom(8).hex()
        self.is_interrupted = False
        """The console is stopping."""

    def run(self) -> None:
        raise NotImplementedError

    @property
    def is_complete(self) -> bool:
        return False

    def start(self, kind: str) -> None:
        """A file stands for the work until it ends, and so tells the next console of what was cut short."""
        note = _notes_dir(self.actor) / f"{_owner(self.actor)}.{self.name}.{kind}"

        def run_noted() -> None:
            # Mail must be released and deleted on a full disk too.
            with contextlib.suppress(OSError):
                make_private_dir(note.parent)
                touch_private(note)
            self.run()
            with contextlib.suppress(OSError):
                if self.is_complete or not self.is_interrupted:
                    note.unlink()
            self.finished.set()

        threading.Thread(target=run_noted, daemon=True).start()

    def is_of(self, actor: Actor) -> bool:
        return (self.actor.name, self.actor.tenant) == (actor.name, actor.tenant)

    def wait_a_moment(self) -> None:
        if _waiting_requests.acquire(blocking=False):
            self.finished.wait(_PATIENCE_SECONDS)
            _waiting_requests.release()


_SomeWork = TypeVar("_SomeWork", bound=_Work)


class Task(_Work):
    """Work on one campaign. It is given its task, and returns notices with their tones."""

    def __init__(
        self,
        actor: Actor,
        mail_id: str,
        title: str,
        work: Callable[["Task"], list[tuple[str, str]]],
    ) -> None:
        super().__init__(actor)
        self.mail_id, self.title, self._work = mail_id, title, work
        self.notices: list[tuple[str, str]] = []
        self.label: Label = "spam"
        self.outlooks: list[Outlook] = []

    def run(self) -> None:
        try:
            self.notices = self._work(self)
        except (MailguardError, OSError) as error:
            self.notices = [(str(error), "bad")]
        except Exception:
            log.exception("the console could not deal with a campaign")
            self.notices = [("It met a fault. The log has the cause.", "bad")]


class Job(_Work):
    """One operation on some messages, in a thread of its own."""

    def __init__(self, actor: Actor, operation: Operation, ids: Sequence[str], recipient: str) -> None:
        super().__init__(actor)
        self.operation, self.ids, self.recipient = operation, ids, recipient
        self.done = self.failed = 0
        self.troubles: list[str] = []
        self.allowed: list[ListEntry] = []
        self.released: list[Release] = []

    @property
    def is_complete(self) -> bool:
        return self.done + self.failed == len(self.ids)

    def covers(self, operation: Operation, ids: Sequence[str], recipient: str) -> bool:
        """Whether a request only repeats what this job is doing, or has done."""
        is_sound = not self.finished.is_set() or self.done == len(self.ids)
        return is_sound and (operation, list(ids), recipient) == (self.operation, self.ids, self.recipient)

    def run(self) -> None:
        try:
            if self.operation == "delete":
                for _, error in delete_all(self.actor, self.ids, self.recipient, self.stopping.is_set):
                    self._count(error)
            else:
                self._release_all()
        except (MailguardError, OSError) as error:
            self._count(error)
        except Exception:
            log.exception("the console could not %s held mail", self.operation)
            self._note_trouble("It met a fault. The log has the cause.")

    def _release_all(self) -> None:
        for mail_id in self.ids:
            if self.stopping.is_set():
                return
            try:
                released = release(self.actor, mail_id, self.recipient)
            except NextHopError:
                raise
            except (MailguardError, OSError) as error:
                self._count(error)
                continue
            self._count(None)
            self.released.append(released)
            self._note_trouble(released.warning)
            if self.operation == "allow":
                try:
                    self.allowed.append(add_author(self.actor, "allow", released.authors, self.recipient))
                except (MailguardError, OSError) as error:
                    self._note_trouble(f"Its sender was not allowed: {error}")

    def _count(self, error: Exception | None) -> None:
        self.done, self.failed = self.done + (not error), self.failed + bool(error)
        self._note_trouble(str(cause_for(self.actor.tenant, error)) if error else "")

    def _note_trouble(self, trouble: str) -> None:
        if trouble and trouble not in self.troubles and len(self.troubles) < _MOST_TROUBLES:
            self.troubles.append(trouble)


class Jobs:
    """The jobs under way, and those whose end has yet to be reported. Each operator sees only their own."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._tasks: list[Task] = []
        self._lock = threading.Lock()

    def start(self, actor: Actor, operation: Operation, ids: Sequence[str], recipient: str) -> Job:
        Needs("configure" if operation == "allow" else "correct", tenants=True).check(actor)
        with self._lock:
            own = [job for job in self._jobs if job.is_of(actor)]
            if twin := next((job for job in own if job.covers(operation, ids, recipient)), None):
                return twin
            running = _running(self._jobs, actor)
            if len(running) >= _MOST_JOBS:
                raise BusyError("Too much is under way already. Try again when some of it is done.")
            # Another button must not send a second copy when the first ends in doubt.
            taken = {mail_id for job in running for mail_id in job.ids}
            if not (ids := [mail_id for mail_id in dict.fromkeys(ids) if mail_id not in taken]):
                raise BusyError("That is under way already.")
            self._jobs.append(job := Job(actor, operation, ids, recipient))
        job.start("delete" if operation == "delete" else "release")
        return job

    def start_task(self, task: Task) -> Task:
        Needs("correct", tenants=True).check(task.actor)
        with self._lock:
            running = [other.mail_id for other in _running(self._tasks, task.actor)]
            if task.mail_id in running or len(running) >= _MOST_JOBS:
                raise BusyError("Nothing was done, as other work is under way. Try again when that is over.")
            self._tasks.append(task)
        task.start("campaign")
        return task

    def take_tasks(self, actor: Actor) -> tuple[list[Task], list[Task]]:
        """Those that have finished since the last call, and those that still run."""
        with self._lock:
            finished = [task for task in self._tasks if task.is_of(actor) and task.finished.is_set()]
            self._tasks = [task for task in self._tasks if task not in finished]
            return finished, [task for task in self._tasks if task.is_of(actor)]

    def running(self, actor: Actor) -> list[Job]:
        return [job for job in _running(self._jobs, actor) if job.is_of(actor)]

    def take_finished(self, actor: Actor) -> list[Job]:
        with self._lock:
            finished = [job for job in self._jobs if job.is_of(actor) and job.finished.is_set()]
            self._jobs = [job for job in self._jobs if job not in finished]
        return finished

    def take_interrupted(self, actor: Actor) -> set[str]:
        """The kinds of this operator's work that an earlier console left unfinished."""
        kinds = set()
        with self._lock, contextlib.suppress(OSError):
            ours = {work.name for work in (*self._jobs, *self._tasks)}
            for note in _notes_dir(actor).glob(f"{_owner(actor)}.*.*"):
                _, name, kind = note.name.split(".", 2)
                if name not in ours:
                    note.unlink()
                    kinds.add(kind)
        return kinds

    def finish(self, seconds: float) -> None:
        """Let each job finish the message that it is at."""
        deadline, running = time.monotonic() + seconds, [*self._jobs, *self._tasks]
        for job in running:
            job.is_interrupted = True
            job.stopping.set()
        for job in running:
            job.finished.wait(max(deadline - time.monotonic(), 0))


def _notes_dir(actor: Actor) -> Path:
    return actor.config.state_dir / "console-work"


def _owner(actor: Actor) -> str:
    return hashlib.sha256(f"{actor.tenant} {actor.name}".encode(errors="replace")).hexdigest()[:16]


def _running(everything: list[_SomeWork], actor: Actor) -> list[_SomeWork]:
    """Within the actor's tenant, so that one tenant can neither hold up another nor learn of its ids."""
    return [work for work in everything if work.actor.tenant == actor.tenant and not work.finished.is_set()]


jobs = Jobs()
