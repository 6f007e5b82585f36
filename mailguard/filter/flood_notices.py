"""Tells a person who is flooded with sign-ups, and the postmaster, what the flood may be hiding."""

import contextlib
import logging
import shlex
import threading
from functools import partial

from mailguard.config import Config
from mailguard.core.addresses import readable
from mailguard.core.errors import MailguardError
from mailguard.core.troubles import Outage
from mailguard.languages.reader import N_, Reader
from mailguard.store.db.database import NoStoreError
from mailguard.store.throttle.floods import Notice, waiting_notices
from mailguard.store.throttle.table import FLOOD_NOTICE, open_throttle

log = logging.getLogger(__name__)

NOT_TOLD = "the notice of a subscription bomb could not be sent yet: %s"
_WHAT_HAPPENS = (
    N_(
        "Somebody is typing your address, %(address)s, into the forms of many websites. That is why you are "
        "getting so many sign-up messages."
    ),
    N_(
        "This is often done to hide one real message: an order that you did not place, a payment, or a "
        "change to one of your accounts."
    ),
    N_("What to do now:"),
)
_ADVICE = (
    N_(
        "Look through your recent mail, and your Junk folder, for orders, payments, bank alerts, new logins "
        "and changed passwords."
    ),
    N_("Check your bank, card and shopping accounts. Open them yourself, not by a link in a message."),
    N_(
        "If you find something that you did not do, tell that company at once and change your password there."
    ),
    N_(
        "Do not click the links in the sign-up messages. If somebody calls and offers to fix this, do not "
        "let them onto your computer."
    ),
)
_MEANWHILE = N_(
    "While the flood lasts, sign-up messages from new senders are marked as spam, unless you have turned "
    "filtering off. None is deleted. If you sign up for something yourself, look in your Junk folder. Other "
    "mail arrives as usual, and the marking ends by itself."
)
_TO_POSTMASTER = """\
{person} is getting sign-up messages from many new domains. Such a
subscription bomb often hides an order, a payment or a changed password.

mailguard marks these messages as spam until the flood ends, and has written
to that address. Its notice may be lost in the flood, so please tell them in
person to check their bank, card and shopping accounts, and to distrust any
caller who offers help. Look for strange logins to their mailbox too.

To see their mail:

    mailguard history -- {quoted}
"""
_telling = threading.Lock()
_outage = Outage(NOT_TOLD)


def start_telling(config: Config) -> None:
    """Returns at once. What is not sent now waits for the flood's next message, or for the housekeeper."""

    def tell() -> None:
        try:
            tell_of_floods(config)
            _outage.clear()
        except (MailguardError, OSError) as error:
            _outage.note(error)
        finally:
            _telling.release()

    if _telling.acquire(blocking=False):
        threading.Thread(target=tell, daemon=True).start()


def finish_telling(seconds: float) -> None:
    """For a process that is about to end."""
    if _telling.acquire(timeout=seconds):
        _telling.release()


def tell_of_floods(config: Config) -> None:
    """One notice that has to wait holds up no other."""
    if config.filter.observes:
        return
    failures = []
    with contextlib.suppress(NoStoreError), open_throttle(config, create=False) as table:
        with table.reading():
            notices = waiting_notices(table)
        for notice in notices:
            try:
                table.settle_once(FLOOD_NOTICE, notice.name, partial(_send, config, notice))
            except MailguardError as error:
                failures.append(error)
    if failures:
        raise failures[0]


def _send(config: Config, notice: Notice) -> None:
    from mailguard.delivery.notices import NoticeError, filter_name, postmaster, send_notice
    from mailguard.store.preferences import reader_of_notice

    person = readable(notice.person)
    try:
        if not notice.is_for_postmaster:
            reader = reader_of_notice(config, notice.person)
            subject = reader.gettext("Your address is being flooded: check your bank and other accounts")
            name = filter_name(config, notice.person, reader)
            send_notice(config, notice.person, subject, _text(reader, person), author_name=name)
        elif config.people.person(postmaster(config)) != notice.person:
            text = _TO_POSTMASTER.format(person=person, quoted=shlex.quote(notice.person))
            send_notice(config, postmaster(config), f"Warning: a subscription bomb floods {person}", text)
    except NoticeError as error:
        if error.is_worth_retrying:
            raise
        log.error("the notice of a subscription bomb is given up: %s", error)


def _text(reader: Reader, address: str) -> str:
    opening = (reader.gettext(paragraph, address=address) for paragraph in _WHAT_HAPPENS)
    advice = "\n".join("- " + reader.gettext(step) for step in _ADVICE)
    return "\n\n".join((*opening, advice, reader.gettext(_MEANWHILE))) + "\n"
