"""Stores the keys that were found in another signer's settings."""

from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from mailguard.authentication.signing.key_forms import RSA_BITS, record_of
from mailguard.authentication.signing.publication import Sighting
from mailguard.cli.dkim.found import Found
from mailguard.config import Config
from mailguard.store.dkim_keys.lifecycle import KeyEntry
from mailguard.store.dkim_keys.table import known_keys, open_keys, update_keyring
from mailguard.store.dkim_keys.watch import review


class Imported(NamedTuple):
    keys: list[tuple[KeyEntry, Sighting]]
    problems: list[str]
    notes: list[str]


def import_keys(config: Config, found: Found) -> Imported:
    """Takes what `rspamd_keys` or `opendkim_keys` found. Keys that DNS shows are in use when it returns.

    It prints nothing, replaces no key, and changes nothing when it is run again.
    """
    problems, notes = list(found.problems), list(found.notes)
    if not found.keys:
        return Imported([], problems, notes)
    update_keyring(config)
    taken: dict[tuple[str, str], str] = {}
    with open_keys(config) as table, table.database.writing():
        for key in found.keys:
            name, known = f"{key.selector}._domainkey.{key.domain}", table.find(key.domain, key.selector)
            if known and known.record != record_of(key.private.public_key()):
                problems.append(f"{name}: mailguard has another key of that name")
            elif known and known.gone_at:
                problems.append(f"{name}: it was replaced, and its record has been removed")
            elif (first := taken.setdefault((key.domain, key.key_type), name)) != name:
                notes.append(f"{name} is left out: one {key.key_type} key, {first}, signs for the domain.")
            elif not known:
                table.add(key)
                if isinstance(key.private, RSAPrivateKey) and key.private.key_size < RSA_BITS:
                    notes.append(f"{name} is weak. Replace it with `mailguard dkim rotate {key.domain}`.")
    domains, names = {domain for domain, _ in taken}, set(taken.values())
    sightings = review(config, [key for key in known_keys(config) if key.domain in domains])
    keys = [(key, sightings[key.name]) for key in known_keys(config) if key.name in names]
    return Imported(keys, problems, list(dict.fromkeys(notes)))
