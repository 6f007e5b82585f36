"""Clients that, like mail servers, send each message again until it is acknowledged."""

import contextlib
import threading
import time
import traceback

from tests.soak.clients import HELD, LATER, VIRUS, BounceError, Lmtp, Milter, Pipe, Smtp, Spamd
from tests.soak.ledger import INFECTED
from tests.soak.patience import SECONDS, wait_until

FRONT_ENDS = {"smtp": Smtp, "lmtp": Lmtp, "milter": Milter, "spamd": Spamd, "pipe": Pipe}
# The milter costs least, and a worker judges the messages that come together more cheaply.
CLIENTS = (*["smtp"] * 4, *["milter"] * 10, "lmtp", "spamd", "pipe")
_MESSAGES_PER_CONNECTION = 500
_RETRY_SECONDS = 0.03
# A process for one message costs as much as hundreds of the others.
_PIPE_EVERY = 5000


class Traffic:
    def __init__(self, addresses, ledger):
        self._addresses, self._ledger = addresses, ledger
        self.for_the_pipe = []
        """Kinds of message that it is to take out of turn."""
        self.commands = set()
        """While there are any, it slows down: they run at a low priority, and would starve."""
        self._wanted, self._busy, self._pipe_due = threading.Event(), set(), 0
        for me, name in enumerate(CLIENTS):
            threading.Thread(target=self._run, args=(me, name), daemon=True).start()

    def resume(self):
        self._wanted.set()

    def pause(self, seconds=None):
        """Returns when every message that was begun is acknowledged."""
        self._wanted.clear()
        wait_until(lambda: not self._busy, "the clients to be rid of their mail", seconds=seconds or SECONDS)

    def _run(self, me, name):
        ledger, waiting = self._ledger, []
        while waiting or self._wanted.wait():
            self._busy.add(me)
            try:
                with contextlib.closing(FRONT_ENDS[name](self._addresses[name], ledger)) as client:
                    self._send_some(name, client, waiting)
            except OSError:
                ledger.note("cut off")
            except BounceError as error:
                ledger.problems.append(f"message {waiting.pop()[0]} was refused for good by {name}: {error}")
            except Exception:
                ledger.problems.append(f"the {name} client failed: {traceback.format_exc()}")
                waiting.clear()
            if not waiting:
                self._busy.discard(me)
            time.sleep(_RETRY_SECONDS)

    def _next_message(self, name):
        if not self._wanted.is_set():
            return None
        if name == "pipe":
            if self.for_the_pipe:
                return self._ledger.compose(self.for_the_pipe.pop())
            if len(self._ledger.acknowledged) < self._pipe_due:
                return None
            self._pipe_due += _PIPE_EVERY
        return self._ledger.compose()

    def _send_some(self, name, client, waiting):
        ledger = self._ledger
        for _ in range(_MESSAGES_PER_CONNECTION):
            if not waiting:
                if not (message := self._next_message(name)):
                    return
                waiting.append(message)
            number, raw = waiting[0]
            if (fate := client.send(raw)) == LATER:
                ledger.note(LATER)
                return
            if ledger.kinds[number] == INFECTED:
                ledger.note(f"viruses stopped at {name}")
            elif fate == VIRUS:
                raise BounceError("it was taken for a virus")
            if fate != VIRUS:
                ledger.acknowledge(number, f"by {name}", fate, *["passed on"] * (fate != HELD))
            waiting.clear()
            if self.commands:
                time.sleep(_RETRY_SECONDS)
