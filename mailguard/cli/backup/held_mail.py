"""Puts a backup's held mail back, but none that is known to have been dealt with since."""

import contextlib
import time
from collections.abc import Iterator

import msgspec

from mailguard.cli.backup.contents import HELD, Parts
from mailguard.config import Config
from mailguard.core.safetext import printable
from mailguard.records.history.settlements import statuses_of
from mailguard.records.quarantine.envelope import IN_DOUBT, SETTLED, HeldEnvelope, unpack
from mailguard.records.quarantine.shared import open_shared
from mailguard.records.quarantine.spool import Spool
from mailguard.store.db.database import Database

_OVER = ("released", "deleted", "expired")


@contextlib.contextmanager
def restoring_held_mail(
    config: Config, parts: Parts, history: Database | None, is_same_site: bool
) -> Iterator[int]:
    """Gives how many messages were added. They are removed again if the block fails."""
    spool, added = Spool(config.state_dir), []
    ids = [name.removeprefix(HELD) for name in parts.names() if name.startswith(HELD)]
    messages = (
        _message(parts, mail_id, history, is_same_site)
        for mail_id in ids
        if not (spool.has(mail_id) or spool.was_settled(mail_id))
    )
    waiting = ((held, raw) for held, raw in messages if held.waiting)
    if config.store.url and ids:
        with open_shared(config, create=True) as shared, shared.database.writing():
            yield sum(shared.add(held, raw) for held, raw in waiting)
        return
    try:
        for held, raw in waiting:
            spool.put(held, raw)
            added.append(held.id)
        yield len(added)
    except BaseException:
        for mail_id in added:
            (spool.folder / mail_id).unlink(missing_ok=True)
        raise


def _message(
    parts: Parts, mail_id: str, history: Database | None, is_same_site: bool
) -> tuple[HeldEnvelope, bytes]:
    envelope, _, raw = parts.read(HELD + mail_id).partition(b"\n")
    held = msgspec.structs.replace(unpack(envelope, mail_id, HELD + mail_id), restored_at=time.time())
    fates = statuses_of(history, mail_id) if history else []
    if is_same_site and not fates:
        # The message has left this site's quarantine, and nothing says how.
        return held.with_state(held.waiting, IN_DOUBT), raw
    over = {recipient for recipient, status in fates if status in _OVER}
    places = [place for place, to in enumerate(held.recipients) if printable(to.text, 320) in over]
    return held.with_state(places, SETTLED), raw
