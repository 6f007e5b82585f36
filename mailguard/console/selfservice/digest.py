"""Tells each person, once in a round, of the held mail that they have not been told of."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import msgspec

from mailguard.config import Config
from mailguard.console.selfservice.wording import digest_wording
from mailguard.delivery.mailings import DAY_SECONDS, Mailings, Round, every_round, open_mailings
from mailguard.delivery.notices import NoticeError, send_notice
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery, Hold
from mailguard.services import held_mail
from mailguard.services.actor import Administrator
from mailguard.services.audience import digest_address, knows_recipients
from mailguard.services.choices import all_preferences
from mailguard.services.links import make_link, public_url
from mailguard.store.preferences import Preference

log = logging.getLogger(__name__)

MOST_LISTED = 200
_KIND = "digest"
# Twice the longest life of a link, as one that has expired can still ask for a new one.
_KEY_SECONDS = 180 * DAY_SECONDS


@dataclass
class Holdings:
    """What is held for one person, with no trace of anybody else."""

    address: str = ""
    messages: list[HeldMessage] = field(default_factory=list)


def send_digests(config: Config, stop: threading.Event) -> None:
    """The housekeeper's job."""
    if config.self_service.digest != "never":
        latest = partial(latest_round, config)
        every_round(
            stop, latest, lambda due: send_round(config, due, due.start, stop.is_set), "digests are waiting"
        )


def latest_round(config: Config) -> Round:
    settings = config.self_service
    return Round.latest(settings.digest_hour, 0 if settings.digest == "weekly" else None)


def send_round(config: Config, due: Round, held_by: float, should_stop: Callable[[], bool] = bool) -> int:
    """To those with news from before `held_by`. Returns how many, or raises if some are to be tried again."""
    if not (everybody := holdings_by_person(config)):
        return 0
    if unknown := sum(not theirs.address for theirs in everybody.values()):
        remedy = "" if knows_recipients(config) else "; set server.local_domains to say whose mail is yours"
        level = logging.WARNING if remedy else logging.INFO
        log.log(level, "no digest goes to %d recipients of held mail%s", unknown, remedy)
    if unknown == len(everybody):
        return 0
    preferences, sent, postponed = all_preferences(Administrator(config, "housekeeper")), 0, None
    with open_mailings(config) as mailings:
        for person, theirs in everybody.items():
            if should_stop():
                break
            if not (theirs.address and preferences.get(person, Preference()).wants_digest):
                continue
            try:
                sent += _send(config, mailings, person, theirs, due, held_by)
            except NoticeError as error:
                if error.reply and error.reply.cause:
                    raise
                if error.is_worth_retrying:
                    postponed = error
                else:
                    log.info("%s", error)
        _tidy(mailings, due, set(everybody), set(preferences))
    if sent:
        log.info("digests of held mail sent: %d", sent)
    if postponed:
        raise postponed
    return sent


def holdings_by_person(config: Config) -> dict[str, Holdings]:
    """Each person's least spam-like first."""
    everybody: defaultdict[str, Holdings] = defaultdict(Holdings)
    person_of, address_of = cache(config.people.person), cache(partial(digest_address, config))
    for message in held_mail.search(Administrator(config, "housekeeper"), HeldQuery()).messages:
        holds: defaultdict[str, list[Hold]] = defaultdict(list)
        for hold in message.holds:
            holds[person := person_of(hold.recipient)].append(hold)
            if everybody[person].address != person:
                everybody[person].address = (
                    address_of(hold.recipient, hold.is_local) or everybody[person].address
                )
        for person, own in holds.items():
            recipients, score = [hold.recipient for hold in own], min(hold.score for hold in own)
            theirs = msgspec.structs.replace(message, recipients=recipients, holds=own, score=score)
            everybody[person].messages.append(theirs)
    for holdings in everybody.values():
        holdings.messages.sort(key=likeness_to_spam)
    return everybody


def likeness_to_spam(message: HeldMessage) -> tuple[bool, float]:
    return message.needs_administrator, message.score


def _send(
    config: Config, mailings: Mailings, person: str, theirs: Holdings, due: Round, held_by: float
) -> bool:
    """By ids and not by time, since another host may share what it held only much later."""
    database = mailings.database
    rows = database.query("SELECT ids FROM listed WHERE person = ?", [person])
    listed = set(rows[0][0].split() if rows else ()) & {message.id for message in theirs.messages}
    news = [message for message in theirs.messages if message.id not in listed]
    if not any(message.time.timestamp() < held_by for message in news):
        return False
    with mailings.turn(_KIND, person, due) as is_ours:
        if not is_ours:
            return False
        link = make_link(config, mailings, theirs.address) if public_url(config) else ""
        shown = news[:MOST_LISTED]
        wording = digest_wording(config, theirs.address, shown, len(news) - len(shown), link)
        send_notice(config, theirs.address, *wording)
    with database.writing():
        sql = "INSERT INTO listed VALUES (?, ?) ON CONFLICT (person) DO UPDATE SET ids = excluded.ids"
        database.query(sql, [person, " ".join([*listed, *(message.id for message in shown)])])
    return True


def _tidy(mailings: Mailings, due: Round, with_mail: set[str], with_preferences: set[str]) -> None:
    """Spam makes up recipients without end. Whoever stopped the digest needs their old link to come back."""
    database, long_ago = mailings.database, [due.start - _KEY_SECONDS]
    with database.writing():
        database.query("DELETE FROM turns WHERE start < ?", long_ago)
        told = {person for (person,) in database.query("SELECT person FROM listed")}
        database.execute_many(
            "DELETE FROM listed WHERE person = ?", [(person,) for person in told - with_mail]
        )
        unused = {
            person for (person,) in database.query("SELECT person FROM link_keys WHERE used_at < ?", long_ago)
        }
        database.execute_many(
            "DELETE FROM link_keys WHERE person = ?", [(person,) for person in unused - with_preferences]
        )
