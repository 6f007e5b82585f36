"""The history and the quarantine."""

from collections.abc import Iterator

from mailguard.admin.doctor.finding import Finding
from mailguard.config import Config
from mailguard.db.database import NoStoreError, UnreachableError
from mailguard.errors import MailguardError
from mailguard.history.database import Query, open_history
from mailguard.quarantine.spool import Spool

_LARGE_MESSAGE_BYTES = 256 * 1024


def check_history(config: Config) -> Iterator[Finding]:
    if not config.history.enabled:
        return
    try:
        with open_history(config) as history:
            count = history.count(Query())
        yield Finding("history", f"verdicts kept: {count:,}")
    except NoStoreError:
        yield Finding("history", "there is none yet; the first message creates it")
    except UnreachableError:
        # It is in the store's database, whose check gives the cause.
        return
    except (MailguardError, OSError) as error:
        yield Finding("history", str(error), "make it readable, or remove it; mail is unaffected")


def check_quarantine(config: Config) -> Iterator[Finding]:
    spool = Spool(config.state_dir)
    try:
        ids = spool.ids()
        unreadable = set(ids) - {held.id for held in spool.envelopes()}
    except OSError as error:
        yield Finding("quarantine", str(error), "make it a folder that the daemon's user can write in")
        return
    may_hold = ids or config.filter.quarantine_above is not None
    if may_hold and not spool.has_room(_LARGE_MESSAGE_BYTES):
        fact = "its disk is nearly full, so mail to be held is deferred"
        yield Finding("quarantine", fact, "make room, delete held mail, or lower quarantine.days")
    elif damaged := sorted(filter(spool.has, unreadable)):
        fact = f"{len(damaged)} held messages cannot be read, such as {damaged[0]}"
        yield Finding("quarantine", fact, "look at the files, then `mailguard quarantine delete ID`")
    elif ids:
        yield Finding("quarantine", f"messages held: {len(ids):,}")
