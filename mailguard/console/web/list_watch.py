"""The DNS lists' health, for the metrics and the console. Workers test a list only as mail comes."""

import threading

from mailguard.authentication.dns.lists import CONFIRM_AFTER_SECONDS
from mailguard.config import Config
from mailguard.console.reporting.dns_lists import configured_lists, probe_lists

_FIRST_TEST_SECONDS = 0.5


class ListWatch:
    """Tests them from a thread of its own, until it is stopped."""

    def __init__(self, config: Config) -> None:
        self.lists = configured_lists(config)
        self._config = config
        self._tested, self._stopped = threading.Event(), threading.Event()
        if self.lists:
            threading.Thread(target=self._watch, daemon=True).start()
            # So that a start or a reload does not show sound lists as down.
            self._tested.wait(_FIRST_TEST_SECONDS)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.is_set():
            probe_lists(self._config, self.lists)
            self._tested.set()
            self._stopped.wait(CONFIRM_AFTER_SECONDS)
