"""Clients that, like mail servers, send each message again until it is acknowledged."""

import contextlib
import threading
import time

from tests.soak.hop import OWN_REFUSAL
from tests.support.network import wait_until
from tests.support.smtp import Client

CLIENTS = 6
_MESSAGES_PER_CONNECTION = 50
# While a fault lasts, the commands that it runs need some of the processor.
_PACE_SECONDS = 0.03


class Traffic:
    def __init__(self, port, ledger):
        self._port, self._ledger = port, ledger
        self.flat_out = False
        self._wanted, self._connected = threading.Event(), set()
        for number in range(CLIENTS):
            threading.Thread(target=self._run, args=(number,), daemon=True).start()

    def resume(self):
        self._wanted.set()

    def pause(self):
        """Returns when every message that was begun is acknowledged."""
        self._wanted.clear()
        wait_until(lambda: not self._connected, "the clients to be rid of their mail")

    def _run(self, me):
        waiting = []
        while waiting or self._wanted.wait():
            self._connected.add(me)
            try:
                with Client(self._port) as client:
                    self._send_some(client, waiting)
            except OSError:
                self._ledger.note("cut off")
                time.sleep(_PACE_SECONDS)
            if waiting:
                time.sleep(_PACE_SECONDS)
            else:
                self._connected.discard(me)

    def _send_some(self, client, waiting):
        for _ in range(_MESSAGES_PER_CONNECTION):
            if not waiting:
                if not self._wanted.is_set():
                    break
                waiting.append(self._ledger.compose())
            number, raw = waiting[0]
            if not self._is_taken(number, client.send(raw)):
                return
            waiting.clear()
            if not self.flat_out:
                time.sleep(_PACE_SECONDS)
        with contextlib.suppress(OSError):
            client.ask("QUIT")

    def _is_taken(self, number, reply):
        if reply.startswith("2"):
            self._ledger.acknowledged.add(number)
            self._ledger.note("held" if "Quarantined" in reply else "passed on")
            return True
        if reply.startswith("5") and reply != OWN_REFUSAL:
            self._ledger.problems.append(f"message {number} was refused for good: {reply}")
        self._ledger.note("turned away" if reply else "cut off")
        return False
