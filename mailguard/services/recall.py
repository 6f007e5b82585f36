"""Take a campaign's delivered copies out of the inboxes, put them back, and say what was done."""

import contextlib
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Literal

import msgspec

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import RuleCode
from mailguard.records.history.campaigns import Campaign, campaign_of, reported_campaigns
from mailguard.records.history.database import History, open_history
from mailguard.records.history.in_bulk import results_of
from mailguard.records.history.recalls import Delivery, Ledger
from mailguard.records.recall.accounts import NotSetUpError as NotSetUpError
from mailguard.records.recall.moving import Mover
from mailguard.records.recall.moving import RecalledCopy as RecalledCopy
from mailguard.services.actor import Actor, Needs, reaches
from mailguard.services.audit import record, record_each
from mailguard.store.campaigns.reports import standing_of
from mailguard.store.campaigns.viewpoint import Viewpoint
from mailguard.store.db.database import NoStoreError

log = logging.getLogger(__name__)

Progress = Callable[[RecalledCopy], object]
"""Told of each copy. It returns a true value to have the work stop."""

RESULTS = {
    "moved": "moved to Junk",
    "would-move": "would be moved to Junk",
    "moved-before": "moved to Junk earlier",
    "restored": "put back in the inbox",
    "answered": "left, as the user answered it",
    "flagged": "left, as the user flagged it",
    "filed": "left, as the user moved it to another folder",
    "wanted": "left, as the user wants it",
    "in-junk": "in Junk already",
    "absent": "not found",
    "busy": "being dealt with by another recall",
    "failed": "failed",
    "moving": "perhaps moved to Junk",
    "restoring": "perhaps put back in the inbox",
}
_LEAST_RETRY_SECONDS = 60


class NotSpamError(MailguardError):
    """An administrator has said that the campaign is not spam."""


class Recall(msgspec.Struct):
    """What a recall, or its undoing, did."""

    id: str
    copies: list[RecalledCopy]
    read_by: list[str]
    """Who had opened a copy."""
    spared: int = 0
    """Copies that were left alone, as their senders are allowed or have a good record."""
    unaddressed: int = 0
    """Copies whose recipients the mail server did not name."""

    @property
    def has_failed(self) -> bool:
        return any(copy.result in ("failed", "busy") for copy in self.copies)

    @property
    def summary(self) -> str:
        counts = Counter(RESULTS[copy.result] for copy in self.copies)
        counts["left, as the sender is trusted"] = self.spared
        counts["left, as the mail server named no recipient"] = self.unaddressed
        parts = [f"{count:,} {words}" for words, count in counts.most_common() if count]
        return f"{'; '.join(parts)}." if parts else "There was nothing to move."


@Needs("correct", tenants=True)
def recall(
    actor: Actor, mail_id: str, is_trial: bool = False, progress: Progress = lambda _: False
) -> Recall:
    """Any copy's id names its campaign. A trial changes nothing."""
    with open_history(actor.config, tenant=actor.tenant) as history:
        campaign, ledger = campaign_of(history, mail_id), Ledger(history.database)
        if any(report.label == "ham" and not report.person for report in campaign.reports):
            raise NotSpamError("this campaign was judged not to be spam; judge it as spam first")
        mover = Mover(actor.config, ledger, campaign.copies[0].time.date(), is_trial)
        deliveries, spared = _recallable(history, campaign, spares_acquaintances=False)
        deliveries = _within_reach(actor, deliveries)
        wanted_by = {
            actor.config.people.person(report.person) for report in campaign.reports if report.label == "ham"
        }
        done = _gather(campaign.id, mover.recall(campaign.id, deliveries, wanted_by), progress)
    done.spared = spared
    done.unaddressed = sum(not copy.recipients and not copy.is_spared for copy in campaign.copies)
    if not is_trial:
        _log(actor, "recall", done)
    return done


@Needs("correct", tenants=True)
def undo_recall(actor: Actor, mail_id: str, progress: Progress = lambda _: False) -> Recall:
    """Puts back what recalls of that campaign have moved, and nothing else that is in Junk."""
    with open_history(actor.config, tenant=actor.tenant) as history:
        campaign, ledger = campaign_of(history, mail_id, is_exact=False), Ledger(history.database)
        deliveries = _within_reach(actor, ledger.recalled_with([copy.id for copy in campaign.copies]))
        first = history.entry(min((delivery.id for delivery in deliveries), default=campaign.id))
        done = _gather(campaign.id, Mover(actor.config, ledger, first.time.date()).undo(deliveries), progress)
    _log(actor, "undo-recall", done)
    return done


@Needs("correct")
def recall_reported(actor: Actor, reported_since: float, should_stop: Callable[[], bool] = bool) -> None:
    """Recall what enough people have called spam. Hosts may do so at once: each copy goes to one of them."""
    config, now, tenant_of = actor.config, time.time(), actor.config.tenancy.of
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        ledger = Ledger(history.database)
        for campaign in reported_campaigns(history, reported_since):
            tenants = {tenant_of(to) for copy in campaign.copies for to in copy.recipients}
            tenants = {tenant for tenant in tenants if _is_confirmed(config, campaign, tenant)}
            if should_stop() or not tenants:
                continue
            deliveries, _ = _recallable(history, campaign, spares_acquaintances=True)
            # Whoever undid a recall does not want it done again.
            tenants -= {
                tenant_of(found.recipient) for found in deliveries if found.state in ("restored", "restoring")
            }
            deliveries = [found for found in deliveries if tenant_of(found.recipient) in tenants]
            arrivals = {copy.id: copy.time.timestamp() for copy in campaign.copies}
            if due := [found for found in deliveries if _is_due(found, arrivals[found.id], now)]:
                copies = Mover(config, ledger, campaign.copies[0].time.date()).recall(campaign.id, due, ())
                _log(actor, "recall", _gather(campaign.id, copies, lambda _: should_stop()))


def _within_reach(actor: Actor, deliveries: list[Delivery]) -> list[Delivery]:
    """A tenant also sees whom its logins wrote to, but their mailboxes are not the tenant's."""
    return [delivery for delivery in deliveries if reaches(actor, delivery.recipient)]


def _is_confirmed(config: Config, campaign: Campaign, tenant: str) -> bool:
    reports = Viewpoint(config.tenancy, tenant).counting(campaign.reports)
    people = {report.person for report in reports if report.label == "spam" and not report.is_trap}
    is_enough = "" in people or len(set(map(config.people.person, people))) >= config.recall.automatic_reports
    return is_enough and standing_of(reports) in ("marked", "spam")


def _is_due(delivery: Delivery, arrival: float, now: float) -> bool:
    """A copy that was not found may have been in the mail server's queue. The pauses double."""
    if delivery.state not in ("absent", "failed", "moving"):
        return not delivery.state and not delivery.was_marked
    return now - delivery.tried_at > max(delivery.tried_at - arrival, _LEAST_RETRY_SECONDS)


def _recallable(
    history: History, campaign: Campaign, spares_acquaintances: bool
) -> tuple[list[Delivery], int]:
    """Also returns how many are spared. Only a person can tell that an acquaintance's account is stolen."""
    ids = [copy.id for copy in campaign.copies]
    # An empty person stands for every recipient.
    spared = {(copy.id, "") for copy in campaign.copies if copy.is_spared} | {
        (mail_id, result.person)
        for mail_id, results in results_of(history, ids)
        for result in results
        if result.effect == "allow"
        or result.action == "ham"
        or (spares_acquaintances and result.rule in (RuleCode.REPLY, RuleCode.CORRESPONDENT))
    }

    def owners(address: str) -> tuple[str, ...]:
        return "", history.config.people.person(address), TENANT_PREFIX + history.config.tenancy.of(address)

    deliveries = Ledger(history.database).deliveries(ids)
    recallable = [
        delivery
        for delivery in deliveries
        if delivery.rule != RuleCode.UNFILTERED
        and spared.isdisjoint((delivery.id, owner) for owner in owners(delivery.recipient))
    ]
    return recallable, len(deliveries) - len(recallable)


def _gather(campaign_id: str, copies: Iterable[RecalledCopy], progress: Progress) -> Recall:
    gathered = []
    for copy in copies:
        gathered.append(copy)
        if progress(copy):
            break
    return Recall(campaign_id, gathered, sorted({copy.user for copy in gathered if copy.was_read}))


def _log(actor: Actor, action: Literal["recall", "undo-recall"], done: Recall) -> None:
    moved = defaultdict(list)
    for copy in done.copies:
        if copy.result in ("moved", "restored", "moving", "restoring"):
            moved[copy.id].append(copy.user)
    record_each(actor, action, moved)
    # The housekeeper's tries are many, and nobody's deed.
    if not moved and actor.via != "housekeeper":
        record(actor, action, message=done.id, count=0)
    deed = "recalled" if action == "recall" else "put back"
    log.info("campaign=%s %s, by %s: %s", done.id, deed, actor.via, done.summary)
    if done.read_by:
        log.info("campaign=%s had been read by %s", done.id, printable(", ".join(done.read_by), 2000))
    if actor.via != "command":
        for cause, user in {copy.cause: copy.user for copy in done.copies if copy.cause}.items():
            log.warning("campaign=%s could not be %s for <%s>: %s", done.id, deed, user, cause)
