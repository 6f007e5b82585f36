"""The configured DNS lists, and which of them are set aside."""

import asyncio
from collections.abc import Sequence

from mailguard.authentication.dns import Resolver
from mailguard.authentication.dns.lists import DnsList, Health
from mailguard.config import Config
from mailguard.core.errors import MailguardError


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
    """No part of the daemon's health: a list fails for every host at once, and mail flows without it."""
    return [
        f"the DNS list {dns_list.name} is set aside: {dns_list.health.reason}. "
        "`mailguard doctor` says how to mend it"
        for dns_list in lists
        if dns_list.health.state == "failing"
    ]
