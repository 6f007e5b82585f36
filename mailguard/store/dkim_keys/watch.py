"""Looks for the keys in DNS, and moves them on. The housekeeper does so all the time, and commands once."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from mailguard.authentication.dns import DnsError, Resolver
from mailguard.authentication.signing.publication import Sighting, look_for, seconds_to_spread
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import lock_patience
from mailguard.core.troubles import repeat
from mailguard.store.dkim_keys.lifecycle import KeyEntry, advance, by_type
from mailguard.store.dkim_keys.table import known_keys, open_keys, update_keyring

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 2
_EAGER_SECONDS = 86400
"""A new key's record is looked for at every turn for this long, and then with the others."""
_ROUND_SECONDS = 60
_KEYS_AT_ONCE, _MOST_QUERIES = 20, 200
_LEAST_TIMEOUT_SECONDS = 5
_START_SECONDS = 5


class Survey(NamedTuple):
    sightings: dict[str, Sighting]
    """By the key's name."""
    spread_seconds: dict[str, int]
    """By domain, where a new key shows and DNS told."""


def survey(config: Config, keys: Sequence[KeyEntry]) -> Survey:
    """With a resolver of its own, so that no cache of ours hides a change."""
    found = Survey({}, {})
    seconds = max(config.dns.timeout_seconds, _LEAST_TIMEOUT_SECONDS)

    async def look(resolver: Resolver, turns: asyncio.Semaphore, key: KeyEntry) -> None:
        async with turns:
            lookups = resolver.lookups(seconds, _MOST_QUERIES)
            sighting = found.sightings[key.name] = await look_for(lookups, key.name, key.record)
            if sighting.outcome == "shown" and key.state(time.time()) == "waiting":
                with contextlib.suppress(DnsError):
                    found.spread_seconds[key.domain] = await seconds_to_spread(lookups, key.domain)

    async def look_for_all() -> None:
        turns = asyncio.Semaphore(_KEYS_AT_ONCE)
        with contextlib.closing(Resolver([str(server) for server in config.dns.servers])) as resolver:
            await asyncio.gather(*(look(resolver, turns, key) for key in keys))

    if keys:
        asyncio.run(look_for_all())
    return found


def review(config: Config, keys: Sequence[KeyEntry]) -> dict[str, Sighting]:
    """Looks for these keys, and puts to use those that are ready. Returns what DNS showed."""
    found, now = survey(config, keys), int(time.time())

    def changes(entries: Sequence[KeyEntry]) -> list[tuple[KeyEntry, KeyEntry]]:
        return [
            (old, new)
            for group in by_type(entries)
            for old, new in zip(
                group,
                advance(group, found.sightings, found.spread_seconds.get(group[0].domain), now),
                strict=True,
            )
            if old != new
        ]

    if changes(keys):
        with open_keys(config) as table, table.database.writing():
            # Another host or command may have moved them on meanwhile.
            for old, new in changes(table.entries()):
                table.update(new)
                if new.state(now) != old.state(now):
                    log.info("the DKIM key %s is now %s", new.name, new.state(now))
        update_keyring(config)
    return found.sightings


def prepare_keyring(config: Config) -> None:
    """Before the daemon takes mail, so that a new host signs from its first message."""
    if config.signing.domains:
        try:
            with lock_patience(_START_SECONDS):
                update_keyring(config)
        except (MailguardError, OSError) as error:
            log.warning("%s; signing with the DKIM keys that this host had", error)


def watch_keys(config: Config, stop: threading.Event) -> None:
    round_due, last_keys, unpublished = 0.0, list[KeyEntry](), set[str]()

    def look_at_dns() -> None:
        nonlocal round_due, last_keys
        keys, now = [key for key in known_keys(config) if key.domain in config.signing.names], time.time()
        if time.monotonic() >= round_due or keys != last_keys:
            round_due, last_keys = time.monotonic() + _ROUND_SECONDS, keys
        else:
            eager = {key.domain for key in keys if not key.used_at and now < key.made_at + _EAGER_SECONDS}
            keys = [key for key in keys if key.domain in eager]
        sightings = review(config, keys)
        for key in (key for key in keys if key.state(now) == "in-use"):
            sighting = sightings[key.name]
            if sighting.outcome == "shown":
                unpublished.discard(key.name)
            elif sighting.outcome != "unanswered" and key.name not in unpublished:
                unpublished.add(key.name)
                log.warning("the DKIM key %s cannot be verified. %s", key.name, sighting.detail)

    tasks = {
        "%s; signing with the DKIM keys that this host had": lambda: update_keyring(config),
        "new DKIM keys cannot be put to use for now: %s": look_at_dns,
    }
    if config.signing.domains:
        repeat(tasks, stop, _PAUSE_SECONDS)
