"""Adds the history's new entries to this host's count of how long each sender has been writing."""

import contextlib
import threading
import time

import numpy as np

from mailguard.config import Config
from mailguard.core.addresses import parse_ip
from mailguard.core.troubles import repeat
from mailguard.core.verdict import RuleCode
from mailguard.records.history.database import History, milliseconds, open_history
from mailguard.store.campaigns.regulars import Regulars, sender_key
from mailguard.store.db.database import NoStoreError

_PAUSE_SECONDS = 600
_LATE_SECONDS = 60
"""An entry may be written this long after its time."""
_ROWS_A_PAGE = 20_000


def follow_regulars(config: Config, stop: threading.Event) -> None:
    complaint = "senders' histories cannot be brought up to date: %s"
    repeat({complaint: lambda: count_regulars(config, time.time())}, stop, _PAUSE_SECONDS)


def count_regulars(config: Config, now: float) -> None:
    regulars, until = Regulars.load(config.state_dir), milliseconds(now - _LATE_SECONDS)
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        arrivals = _arrivals(history, regulars.read_until, until)
        if arrivals:
            regulars.add(np.array(arrivals, np.int64))
        # After a clock that ran ahead is put right, counting goes on from now.
        if arrivals or until < regulars.read_until:
            regulars.read_until = until
            regulars.save(config.state_dir)


def _arrivals(history: History, since: int, until: int) -> list[tuple[int, int, bool]]:
    sql = (
        "SELECT seen_at, id, verdict, rule, client, sender_key FROM verdicts LEFT JOIN sketches USING (id) "
        "WHERE (seen_at, id) > (?, ?) AND seen_at < ? AND login = '' AND status != 'deferred' "
        f"ORDER BY seen_at, id LIMIT {_ROWS_A_PAGE}"
    )
    arrivals = []
    last: tuple[object, ...] = (since, "")
    while rows := history.database.query(sql, [*last, until]):
        for seen_at, mail_id, verdict, rule, client, key in rows:
            # Being reported must not cost a sender the history that spares them.
            key = _key_from_text(history, mail_id, client) if key is None else key
            if key and rule not in (RuleCode.CAMPAIGN, RuleCode.SUBSCRIPTION_BOMB):
                arrivals.append((key, seen_at // 1000, verdict == "spam"))
        last = rows[-1][:2]
    return arrivals


def _key_from_text(history: History, mail_id: str, client: str) -> int:
    """For an entry of an older release, which kept none."""
    try:
        ip = parse_ip(client)
    except ValueError:
        ip = None
    return sender_key(history.text(mail_id)[1], ip if ip and ip.is_global else None)
