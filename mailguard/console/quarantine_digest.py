"""Tells each person, once in a round, of the held mail that they have not been told of."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import msgspec

from mailguard.config import Config
from mailguard.config.sender_lists import SenderLists
from mailguard.console.digest_wording import digest_wording
from mailguard.core.verdict import RuleCode
from mailguard.delivery.mailings import DAY_SECONDS, Mailings, Round, every_round, open_mailings
from mailguard.delivery.notices import NoticeError, filter_name, send_notice
from mailguard.languages.reader import Reader, reader_for
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery, Hold
from mailguard.services import held_mail
from mailguard.services.actor import housekeeper
from mailguard.services.audience import digest_address, knows_recipients
from mailguard.services.choices import all_preferences
from mailguard.services.links import make_link, public_url
from mailguard.services.senders import author_in, listed_entries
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


def send_quarantine_digests(config: Config, stop: threading.Event) -> None:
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
    """Write to those with mail held before `held_by`. Returns how many, or raises if some must wait."""
    if not (everybody := holdings_by_person(config)):
        return 0
    if unknown := sum(not theirs.address for theirs in everybody.values()):
        remedy = "" if knows_recipients(config) else "; set server.local_domains to say whose mail is yours"
        level = logging.WARNING if remedy else logging.INFO
        log.log(level, "no digest goes to %d recipients of held mail%s", unknown, remedy)
    if unknown == len(everybody):
        return 0
    preferences, lists, sent, postponed = (
        all_preferences(housekeeper(config)),
        _lists_by_person(config),
        0,
        None,
    )
    with open_mailings(config) as mailings:
        for person, theirs in everybody.items():
            if should_stop():
                break
            own = preferences.get(person, Preference())
            if not (theirs.address and own.wants_digest):
                continue
            wanted = Holdings(theirs.address, _worth_telling(theirs.messages, SenderLists.of(lists[person])))
            reader = reader_for(config, person, own.language, own.time_zone)
            try:
                sent += _send(config, mailings, person, wanted, reader, due, held_by)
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
    for message in held_mail.search(housekeeper(config), HeldQuery()).messages:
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


def _lists_by_person(config: Config) -> defaultdict[str, str]:
    lists = defaultdict[str, str](str)
    for entry in listed_entries(housekeeper(config)):
        lists[config.people.person(entry.person)] += f"{entry.action} {entry.sender}\n"
    return lists


def _worth_telling(messages: list[HeldMessage], own: SenderLists) -> list[HeldMessage]:
    """Without what the reader has deleted, or whose sender they have blocked."""
    return [message for message in messages if not (message.is_discarded or _is_blocked(message, own))]


def _is_blocked(message: HeldMessage, own: SenderLists) -> bool:
    # The client may be a relay of the site's own, so it counts only where a network's block held the mail.
    client = message.client if all(hold.rule == RuleCode.DENY_NETWORK for hold in message.holds) else ""
    return own.denies(author_in(message.author), client) or own.denies(message.sender)


def _send(
    config: Config,
    mailings: Mailings,
    person: str,
    theirs: Holdings,
    reader: Reader,
    due: Round,
    held_by: float,
) -> bool:
    """What is new goes by ids and not by time, since another host may share its held mail much later."""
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
        wording = digest_wording(config, reader, theirs.address, shown, len(news) - len(shown), link)
        send_notice(
            config,
            theirs.address,
            wording.subject,
            wording.text,
            wording.html,
            author_name=filter_name(config, theirs.address, reader),
        )
    with database.writing():
        sql = "INSERT INTO listed VALUES (?, ?) ON CONFLICT (person) DO UPDATE SET ids = excluded.ids"
        database.query(sql, [person, " ".join([*listed, *(message.id for message in shown)])])
    return True


def _tidy(mailings: Mailings, due: Round, with_mail: set[str], with_preferences: set[str]) -> None:
    """Drop old rows, as spam invents recipients. Those who stopped the digest keep their link's key."""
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
