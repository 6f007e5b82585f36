"""The configured DNS lists, and which of them are set aside."""

import asyncio
import threading
from collections.abc import Sequence

from mailguard.authentication.dns import Resolver
from mailguard.authentication.dns.lists import CONFIRM_AFTER_SECONDS, DnsList, Health
from mailguard.config import Config
from mailguard.core.errors import MailguardError

_FIRST_TEST_SECONDS = 0.5


def configured_lists(config: Config) -> list[DnsList]:
    return [
        *(DnsList(zone.entry, "addresses") for zone in config.checks.client_lists),
        *(DnsList(zone.entry, "domains") for zone in config.checks.domain_lists),
    ]


def probe_lists(config: Config, lists: Sequence[DnsList]) -> None:
    """Sets the `health` of each."""

    async def probe() -> None:
        resolver = Resolver([str(server) for server in config.dns.servers])
        await asyncio.gather(*(dns_list.test(resolver) for dns_list in lists))
        resolver.close()

    try:
        if lists:
            asyncio.run(probe())
    except (MailguardError, OSError) as error:
        for dns_list in lists:
            dns_list.health = Health("failing", str(error))


def lists_set_aside(lists: Sequence[DnsList]) -> list[str]:
    """These are left out of the daemon's health: a list fails on all hosts, and mail flows without it."""
    return [
        f"the DNS list {dns_list.name} is set aside: {dns_list.health.reason}. "
        "`mailguard doctor` says how to mend it"
        for dns_list in lists
        if dns_list.health.state == "failing"
    ]


class ListWatch:
    """Tests the lists for the metrics and the console, as workers test a list only when mail comes."""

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
