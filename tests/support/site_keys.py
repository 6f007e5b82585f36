"""Gives a site DKIM keys that are in use, as if DNS had shown them."""

import functools
import time

from mailguard.authentication.signing.key import SigningKey
from mailguard.authentication.signing.key_forms import KEY_TYPES, generate, pack, record_of
from mailguard.authentication.signing.keyring import read_keyring, write_keyring
from mailguard.store.db.database import bring_up_to_date
from mailguard.store.db.sqlite import SqliteDatabase
from mailguard.store.dkim_keys.table import MIGRATIONS, NAME, KeyTable

private_key = functools.cache(generate)


def give_keys(state_dir, *domains):
    """Returns the TXT records that verify the site's signatures, by name. Domains are in ASCII.

    The daemon takes the keys from the keyring's file into its database, of either kind.
    """
    packed = {kind: pack(private_key(kind)) for kind in KEY_TYPES}
    write_keyring(state_dir, read_keyring(state_dir) | dict.fromkeys(domains, packed))
    return {
        f"{kind}._domainkey.{domain}": record_of(private_key(kind).public_key())
        for domain in domains
        for kind in KEY_TYPES
    }


def damage_keys(state_dir, domain):
    """Makes `Keyring.in_use` raise for this domain. In the database too, or the daemon would mend them."""
    database = SqliteDatabase(state_dir / f"{NAME}.sqlite", create=True)
    bring_up_to_date(database, MIGRATIONS, create=True)
    with database.writing():
        for kind in KEY_TYPES:
            if not KeyTable(database).find(domain, kind):
                KeyTable(database).add(SigningKey(domain, kind, private_key(kind)), int(time.time()))
        database.query("UPDATE dkim_keys SET private = ? WHERE domain = ?", [b"damaged", domain])
    database.close()
    write_keyring(state_dir, read_keyring(state_dir) | {domain: dict.fromkeys(KEY_TYPES, b"damaged")})
