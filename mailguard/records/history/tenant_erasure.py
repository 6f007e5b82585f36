"""Takes a tenant out of the history. An entry that it shares with others stays, as theirs alone."""

import json
import re
from typing import Any, NamedTuple, get_args

from mailguard.config.tenants import Tenancy
from mailguard.core.verdict import Action
from mailguard.records.history.database import History
from mailguard.records.history.results import as_json
from mailguard.store.db.database import Database

_FATE = "verdict, score, rule, action, status, reply, would"


class Erased(NamedTuple):
    entries: int = 0
    addresses: frozenset[str] = frozenset()
    """The tenant's recipients, by which what is kept as hashes can be found."""


def erase_tenant(history: History, tenant: str) -> Erased:
    tenancy, doomed, shared, addresses = history.config.tenancy, [], [], set()
    for _, mail_id, sender, login, joined in history.scan("sender, login, recipients"):
        recipients = joined.split("\n") if joined else []
        theirs = [address for address in recipients if tenancy.of(address) == tenant]
        others = {tenancy.of(address) for address in recipients} - {tenant}
        addresses.update(theirs)
        only_sent = (tenancy.of(login) or tenancy.of(sender)) == tenant and not others - {""}
        only_received = theirs and not others and not tenancy.is_neighbour(login, tenant)
        if only_sent or only_received:
            doomed.append(mail_id)
        elif theirs or tenancy.of(login) == tenant:
            shared.append(mail_id)
    for mail_id in shared:
        with history.database.writing():
            _leave_to_others(history.database, mail_id, tenancy, tenant)
    history.remove(doomed)
    history.database.reclaim_space()
    return Erased(len(doomed) + len(shared), frozenset(addresses))


def _leave_to_others(database: Database, mail_id: str, tenancy: Tenancy, tenant: str) -> None:
    """The message's own text, with its sender and any To or Cc, is the others' too."""
    sql = "SELECT sender, author, login, search, grounds FROM verdicts WHERE id = ?"
    for sender, author, login, search, grounds in database.query(sql, [mail_id]):
        fates = database.query(
            f"SELECT place, recipient, {_FATE} FROM fates WHERE id = ? ORDER BY place", [mail_id]
        )
        # Whom another tenant's login wrote to is that tenant's own record.
        if not tenancy.is_neighbour(login, tenant):
            gone = [(mail_id, fate[0]) for fate in fates if tenancy.of(fate[1]) == tenant]
            database.execute_many("DELETE FROM fates WHERE id = ? AND place = ?", gone)
            fates = [fate for fate in fates if (mail_id, fate[0]) not in gone]
            shown = f"{sender} {author}".casefold()
            words = re.split(r"(\s)", search)
            search = "".join([word for word in words if word in shown or tenancy.of(word) != tenant])
        database.query(
            "UPDATE verdicts SET recipients = ?, login = ?, search = ?, grounds = ? WHERE id = ?",
            [
                "\n".join([fate[1] for fate in fates]),
                "" if tenancy.of(login) == tenant else login,
                search,
                _grounds_without(grounds, tenancy, tenant),
                mail_id,
            ],
        )
        if fates:
            mildest = min(fates, key=lambda fate: (("", *get_args(Action)).index(fate[5]), fate[3]))
            columns = ", ".join([f"{name} = ?" for name in _FATE.split(", ")])
            database.query(f"UPDATE verdicts SET {columns} WHERE id = ?", [*mildest[2:], mail_id])


def _grounds_without(packed: str, tenancy: Tenancy, tenant: str) -> str:
    """Grounds that are of an older form, or damaged, go as a whole."""
    try:
        grounds: dict[str, Any] = json.loads(packed)
        results, envelope = grounds["results"], grounds["envelope"]
        places = [
            at for at, result in enumerate(results) if tenancy.of_owner(result.get("person", "")) != tenant
        ]
        grounds["results"] = [results[at] for at in places]
        grounds["recipients"] = {
            address: own | {"rules": [places.index(at) for at in own.get("rules", ())]}
            for address, own in grounds["recipients"].items()
            if tenancy.of(address) != tenant
        }
        for key in ("recipients", "local_recipients"):
            envelope[key] = [address for address in envelope.get(key, ()) if tenancy.of(address) != tenant]
        if tenancy.of(envelope.get("login", "")) == tenant:
            del envelope["login"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""
    return as_json(grounds)
