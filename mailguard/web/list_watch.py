"""The DNS lists' health, for the metrics and the console. Workers test a list only as mail comes."""

import asyncio
import threading

from mailguard.config import Config
from mailguard.dns import Resolver
from mailguard.dns.lists import CONFIRM_AFTER_SECONDS, DnsList, Health
from mailguard.errors import MailguardError

_FIRST_TEST_SECONDS = 0.5


def configured_lists(config: Config) -> list[DnsList]:
    return [
        *(DnsList(zone.entry, "addresses") for zone in config.checks.client_lists),
        *(DnsList(zone.entry, "domains") for zone in config.checks.domain_lists),
    ]


class ListWatch:
    """Tests them from a thread of its own, until it is stopped."""

    def __init__(self, config: Config) -> None:
        self.lists = configured_lists(config)
        self._servers = [str(server) for server in config.dns.servers]
        self._tested, self._stopped = threading.Event(), threading.Event()
        if self.lists:
            threading.Thread(target=self._watch, daemon=True).start()
            # So that a start or a reload does not show sound lists as down.
            self._tested.wait(_FIRST_TEST_SECONDS)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.is_set():
            try:
                asyncio.run(self._test_all())
            except (MailguardError, OSError) as error:
                for dns_list in self.lists:
                    dns_list.health = Health("failing", str(error))
            self._tested.set()
            self._stopped.wait(CONFIRM_AFTER_SECONDS)

    async def _test_all(self) -> None:
        resolver = Resolver(self._servers)
        await asyncio.gather(*(dns_list.test(resolver) for dns_list in self.lists))
        resolver.close()
