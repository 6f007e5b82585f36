"""The housekeeper's part in throttling: telling of suspensions and floods, and sweeping the table."""

import contextlib
import logging
import shlex
import threading
from functools import partial

from mailguard.config import Config
from mailguard.core.clock import WatchedClock
from mailguard.core.troubles import repeat
from mailguard.filter.flood_notices import NOT_TOLD, tell_of_floods
from mailguard.store.db.database import NoStoreError
from mailguard.store.db.sqlite import DamagedStoreError, set_aside
from mailguard.store.throttle.table import NAME, UNTOLD, open_throttle

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 30
_SUSPENSION = """\
The login {name} sent {most} or more messages that mailguard took for spam.
Its mail is now deferred. Its password may have been stolen.

To see what it sent:

    mailguard history -- {quoted}

If it was spam, change the password, and delete what the login still has in
your mail server's queue. Then let it send again, in the console or with:

    mailguard outbound resume -- {quoted}
"""


def maintain_throttle(config: Config, stop: threading.Event) -> None:
    tasks = {
        "the greylist and the outbound counts cannot be swept: %s": lambda: sweep_table(config),
        "the postmaster could not be told yet: %s": lambda: tell_postmaster(config),
        NOT_TOLD: lambda: tell_of_floods(config),
    }
    repeat(tasks, stop, _PAUSE_SECONDS)


def tell_postmaster(config: Config) -> None:
    """Send one notice for each new suspension, however many processes try at once."""
    if not (most := config.outbound.suspend_after_spam):
        return
    from mailguard.delivery.notices import postmaster, send_notice

    with contextlib.suppress(NoStoreError), open_throttle(config, create=False) as table:
        with table.reading():
            untold = table.totals(UNTOLD)
        for name in untold:
            subject = f"The login {name} is suspended for sending spam"
            text = _SUSPENSION.format(name=name, most=most, quoted=shlex.quote(name))
            table.settle_once(UNTOLD, name, partial(send_notice, config, postmaster(config), subject, text))


def sweep_table(config: Config) -> None:
    try:
        with contextlib.suppress(NoStoreError), open_throttle(config, create=False) as table:
            table.sweep(WatchedClock(config.state_dir))
    except DamagedStoreError as error:
        log.error("%s; setting it aside, which empties the greylist and lifts all suspensions", error)
        set_aside(config.state_dir / f"{NAME}.sqlite")
