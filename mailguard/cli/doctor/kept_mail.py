"""The history and the quarantine."""

from collections.abc import Iterator

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.console.quarantine_digest import holdings_by_person
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import has_room
from mailguard.delivery.notices import postmaster
from mailguard.records.history.database import Query, open_history
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.spool import Spool
from mailguard.services.audience import knows_recipients
from mailguard.services.links import public_url
from mailguard.store.db.database import NoStoreError, UnreachableError
from mailguard.store.db.sqlite import DamagedStoreError

_LARGE_MESSAGE_BYTES = 256 * 1024


def check_history(config: Config) -> Iterator[Finding]:
    if not config.history.enabled:
        return
    try:
        with open_history(config) as history:
            history.database.check_integrity()
            count = history.count(Query())
        yield Finding("history", f"verdicts kept: {count:,}")
    except NoStoreError:
        yield Finding("history", "there is none yet; the first message creates it")
    except UnreachableError:
        # The store's own check reports a database that cannot be reached.
        return
    except DamagedStoreError as error:
        yield Finding(
            "history", str(error), "restart the daemon, which keeps what can be read; mail is unaffected"
        )
    except (MailguardError, OSError) as error:
        yield Finding("history", str(error), "make it readable, or remove it; mail is unaffected")


def check_quarantine(config: Config) -> Iterator[Finding]:
    quarantine = Quarantine(config)
    try:
        count, damaged = quarantine.count(), quarantine.unreadable()
    except UnreachableError:
        return
    except (MailguardError, OSError) as error:
        yield Finding("quarantine", str(error), "make it a place that the daemon's user can write in")
        return
    if (count or may_hold(config)) and not has_room(Spool(config.state_dir).folder, _LARGE_MESSAGE_BYTES):
        fact = "its disk is nearly full, so mail to be held is deferred"
        yield Finding("quarantine", fact, "make room, delete held mail, or lower quarantine.days")
    elif damaged:
        fact = f"{len(damaged)} held messages cannot be read, such as {damaged[0]}"
        yield Finding("quarantine", fact, "look at the files, then `mailguard quarantine delete ID`")
    elif count:
        yield Finding("quarantine", f"messages held: {count:,}")


def check_digests(config: Config) -> Iterator[Finding]:
    if config.self_service.digest == "never":
        return
    try:
        everybody = holdings_by_person(config)
    except (MailguardError, OSError):
        # The quarantine's check gives the cause.
        return
    untold = [person for person, theirs in everybody.items() if not theirs.address]
    # A milter may yet be told by the mail server whose mailboxes it keeps.
    if not knows_recipients(config) and (untold or (may_hold(config) and not config.server.milter)):
        fact = "it is not known which recipients are your own, so they are not told of their held mail"
        yield Finding("digest", fact, "set server.local_domains, or self_service.digest: never")
    elif everybody or may_hold(config):
        way = f"links to {url}/my/" if (url := public_url(config)) else f"says to ask {postmaster(config)}"
        yield Finding("digest", f"it is sent {config.self_service.digest}, and {way}")


def may_hold(config: Config) -> bool:
    """Whether the settings ask for any mail to be held."""
    return bool(
        config.filter.quarantine_above
        or config.server.milter_quarantine_spam
        or any(
            own.quarantine_above or own.at_most == "quarantine" for own in config.people.recipients.values()
        )
    )
