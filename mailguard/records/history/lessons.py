"""What the store knows of the messages in the history. Copies and retries share a digest, and so a lesson."""

import contextlib
import logging
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.records.history.entry import Taught
from mailguard.store.db.database import NoStoreError, StoreError, placeholders
from mailguard.store.lessons import SITE, USER_PREFIX
from mailguard.store.store import open_store

log = logging.getLogger(__name__)

_MOST_NAMED = 900


def lessons_of(config: Config, digests: Collection[bytes]) -> dict[bytes, list[Taught]]:
    """Each message's lessons, oldest first. If the store cannot be read, there are none."""
    if not (wanted := set(digests) - {b""}):
        return {}
    named = list(wanted) if len(wanted) <= _MOST_NAMED else []
    among = f"AND digest IN ({placeholders(named)})" if named else ""
    sql = (
        "SELECT digest, layer, label, taught_at, teacher, presumed, category FROM lessons "
        f"WHERE (layer = ? OR layer LIKE ?) {among} ORDER BY taught_at, id"
    )
    try:
        with open_store(config) as store:
            rows = store.database.query(sql, [SITE, f"{USER_PREFIX}%", *named])
    except NoStoreError:
        return {}
    except StoreError as error:
        log.warning("the history cannot say what was taught: %s", error)
        return {}
    found: dict[bytes, list[Taught]] = {}
    for digest, layer, label, taught_at, teacher, presumed, category in rows:
        if digest in wanted:
            person = layer and config.people.person(layer.removeprefix(USER_PREFIX))
            time = datetime.fromtimestamp(taught_at, UTC)
            found.setdefault(digest, []).append(
                Taught(person, label, time, teacher, bool(presumed), category)
            )
    return found


def judged_since(config: Config, since: float) -> list[bytes]:
    """The digests of the messages that somebody has judged since then."""
    sql = "SELECT DISTINCT digest FROM lessons WHERE taught_at >= ? AND presumed = 0"
    with contextlib.suppress(StoreError), open_store(config) as store:
        return [digest for (digest,) in store.database.query(sql, [int(since)])]
    return []


def judged_as(lessons: Sequence[Taught]) -> str:
    """The site's label, or else the latest tenant's or person's. Empty if nobody has judged the message."""
    judged = [lesson for lesson in reversed(lessons) if not lesson.presumed]
    judged.sort(key=lambda lesson: (bool(lesson.user), not lesson.user.startswith(TENANT_PREFIX)))
    return judged[0].label if judged else ""
