"""Senders' records, worked out from the lessons whenever those change.

They are kept as the words of one layer, and so reach every host's snapshot. A key stands for one sender in
the eyes of one owner: the site, a person, or the record of sent mail.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from mailguard.authentication.sender import name_hash
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import COLUMNS, Block, sum_blocks
from mailguard.store.db.database import Database, placeholders
from mailguard.store.lessons import SENT, Lessons, chunks
from mailguard.store.standing import Mention, SenderRecord, address_record, domain_record
from mailguard.store.words import Words

SENDERS = "senders"
_RULES = {"address": address_record, "domain": domain_record, "route": address_record}
# A count has 31 bits, so a moment takes two.
_HALF = 2**30


def sent_by(person: str) -> str:
    """The owner of the record of whom this person wrote to, and whose mail was released to them.

    SENT owns that of all users together, and has each tenant's under names of their own: `within`.
    """
    return f"{SENT} {person}"


def within(tenant: str, name: int) -> int:
    """The name of an address in a tenant's part of the record of sent mail. It is kept as the `route`."""
    return name_hash(f"{name} within {tenant}") if tenant and name else name


def look_up(senders: Layer, owners: Sequence[str], name: int) -> list[SenderRecord]:
    if not name or not senders.tables:
        return [SenderRecord()] * len(owners)
    rows = senders.lookup(np.array([_key(owner, name) for owner in owners], np.uint64)).tolist()
    return [
        SenderRecord(standing, exemptions, high * _HALF + low) for standing, exemptions, high, low, _ in rows
    ]


def update_records(database: Database, lessons: Lessons) -> None:
    """Work out the records of senders whose lessons have changed. Call this before the transaction ends."""
    if not lessons.changed:
        return
    records: dict[int, SenderRecord] = {}
    for place, kind in enumerate(_RULES):
        changed = [
            (layer, teacher, sender[place]) for layer, teacher, sender in lessons.changed if sender[place]
        ]
        for layer, teacher, name in changed:
            records |= {_key(owner, name): SenderRecord() for owner in _owners(layer, teacher)}
        for names in chunks(list({name for _, _, name in changed})):
            records |= _records(database, kind, f"AND sender_{kind} IN ({placeholders(names)})", names)
    lessons.changed.clear()
    words = Words(database)
    keys, counts = words.everything(SENDERS)
    is_redone = np.isin(keys, np.array(list(records), np.uint64))
    fresh = _block(records)
    if np.isin(keys[is_redone], fresh[0]).all():
        if len((change := sum_blocks([fresh, (keys[is_redone], -counts[is_redone])]))[0]):
            words.add(SENDERS, 0, len(fresh[0]) - int(is_redone.sum()), change)
    else:
        # A record that is erased must not linger in the chain of changes.
        whole = sum_blocks([fresh, (keys[~is_redone], counts[~is_redone])])
        words.drop(SENDERS)
        words.add(SENDERS, 0, len(whole[0]), whole)


def all_records(database: Database) -> Block:
    """What the layer ought to hold."""
    return _block({key: record for kind in _RULES for key, record in _records(database, kind).items()})


def _records(
    database: Database, kind: str, where: str = "", names: Sequence[int] = ()
) -> dict[int, SenderRecord]:
    sql = (
        f"SELECT sender_{kind}, sender_route, layer, teacher, "
        "label, presumed, in_bulk, moment, sender_address, accused "
        f"FROM lessons WHERE sender_{kind} != 0 {where}"
    )
    mentions = defaultdict(list)
    for name, route, layer, teacher, *mention in database.query(sql, names):
        owners: Iterable[str] = _owners(layer, teacher)
        if layer == SENT and route:
            owners = [SENT] if kind == "route" else [sent_by(teacher)]
        for owner in owners:
            mentions[owner, name].append(Mention(*mention))
    return {_key(*about): _RULES[kind](some) for about, some in mentions.items()}


def _owners(layer: str, teacher: str) -> Iterable[str]:
    return (SENT, sent_by(teacher)) if layer == SENT else (layer,)


def _key(owner: str, name: int) -> int:
    return name_hash(f"{name} {owner}")


def _block(records: dict[int, SenderRecord]) -> Block:
    rows = [
        (record.standing, record.exemptions, *divmod(record.moment, _HALF), 0) for record in records.values()
    ]
    return sum_blocks([(np.array(list(records), np.uint64), np.array(rows, np.int32).reshape(-1, COLUMNS))])
