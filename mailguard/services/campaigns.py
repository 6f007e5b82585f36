"""List the groups of near-identical mail, and judge all the copies of one."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime

import msgspec

from mailguard.config.tenants import owner_of
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Label
from mailguard.filter.engine import Engine
from mailguard.records.history.campaigns import Campaign, campaign_of, campaigns
from mailguard.records.history.database import History, open_history
from mailguard.records.history.in_bulk import digests_of, fates_of, headlines_of
from mailguard.records.history.recalls import IN_JUNK, Ledger, State
from mailguard.records.quarantine.catalogue import needs_administrator
from mailguard.services import lessons, outlook
from mailguard.services.actor import Actor, Needs, reaches
from mailguard.services.outlook import Outlook
from mailguard.services.recall import Recall, undo_recall
from mailguard.services.release import NextHopError, release
from mailguard.store.campaigns.reports import Standing

STANDINGS = {"unjudged": "new", "marked": "reported", "spam": "spam", "ham": "not spam"}
_MOST_LESSONS = 500
"""More copies would teach nothing new, and would crowd the site's other lessons out."""
_MOST_TROUBLES = 3


class Example(msgspec.Struct, frozen=True):
    id: str
    author: str
    subject: str


class CampaignSummary(msgspec.Struct):
    """A group of near-identical messages."""

    id: str
    standing: Standing
    first: datetime
    last: datetime
    size: int
    recipients: int
    verdicts: dict[str, int]
    spam_reports: list[str]
    """Who called it spam: users, `administrator`, `trap`, or `others` outside the tenant."""
    ham_reports: list[str]
    recalled: int
    """How many copies a recall has in Junk."""
    example: Example


class Listing(msgspec.Struct):
    campaigns: list[CampaignSummary]
    has_more: bool


class RecallNote(msgspec.Struct, frozen=True):
    """What the last recall did with one recipient's copy."""

    id: str
    recipient: str
    state: State
    was_read: bool


class CampaignDetails(CampaignSummary):
    statuses: dict[str, int]
    """What became of the copies, counted for each recipient."""
    recalls: list[RecallNote]


class Judgement(msgspec.Struct):
    """What came of judging a campaign."""

    id: str
    label: Label
    size: int
    learned: int = 0
    standing: Standing = "unjudged"
    """The campaign's, afterwards."""
    released: int = 0
    still_held: int = 0
    undone: Recall | None = None
    troubles: list[str] = []
    overruled: list[Outlook] = []
    """Where a list, a rule or a check will treat later copies otherwise."""

    @property
    def sentences(self) -> list[str]:
        word, whole = STANDINGS[self.label], f"{self.size:,} {'copy' if self.size == 1 else 'copies'}"
        part = "" if self.learned == self.size else f"{self.learned:,} of "
        said = [f"Learned {part}{whole} as {word}."]
        if self.label == "spam" and self.overruled:
            said.append("That does not settle every later copy.")
        elif self.label == "spam" and self.standing == "spam":
            said.append("Later copies will be spam, unless their sender has a good record.")
        elif self.label == "spam" and self.standing == "ham":
            said.append("Later copies are not marked for it, as a copy is still taught as not spam.")
        elif self.label == "spam":
            said.append("Later copies will be judged by their words alone.")
        if self.released:
            said.append(f"Delivered {self.released:,} that had been held.")
        if self.still_held:
            said.append(f"{self.still_held:,} still held in the quarantine.")
        if self.undone:
            said.append(f"Undid the recall: {self.undone.summary}")
        return said


@Needs("see", tenants=True)
def list_campaigns(actor: Actor, days: float, limit: int) -> Listing:
    """Those that await an administrator's word come first, and the largest first among them."""
    with open_history(actor.config, create=actor.via != "command", tenant=actor.tenant) as history:
        found = campaigns(history, time.time() - days * 86400, limit + 1)
        found.sort(key=lambda campaign: (campaign.standing in ("spam", "ham"), -len(campaign.copies)))
        in_junk = Ledger(history.database).in_junk()
        return Listing(
            [_summary(history, campaign, in_junk) for campaign in found[:limit]], len(found) > limit
        )


@Needs("see", tenants=True)
def describe(actor: Actor, mail_id: str) -> CampaignDetails:
    """Any copy's id names its campaign."""
    with open_history(actor.config, tenant=actor.tenant) as history:
        campaign, ledger = campaign_of(history, mail_id, is_exact=False), Ledger(history.database)
        ids = [copy.id for copy in campaign.copies]
        return CampaignDetails(
            **msgspec.structs.asdict(_summary(history, campaign, ledger.in_junk())),
            statuses=dict(Counter(status for *_, status in fates_of(history, ids))),
            recalls=[
                RecallNote(found.id, found.recipient, found.state, found.was_read)
                for found in ledger.recalled_with(ids)
                if reaches(actor, found.recipient)
            ],
        )


@Needs("correct", tenants=True)
def judge(actor: Actor, mail_id: str, label: Label, should_stop: Callable[[], bool] = bool) -> Judgement:
    """Teach the site or the tenant. Ham also releases held copies and undoes a recall. Spam moves nothing."""
    with open_history(actor.config, tenant=actor.tenant) as history:
        campaign = campaign_of(history, mail_id)
        if label == "spam" and all(report.label == "ham" for report in campaign.reports):
            # Only a report shows which copies are the real thing that the others forge.
            first = _to_teach(history, _blamed(campaign), label)[0]
            lessons.teach(actor, [first], label)
            campaign = campaign_of(history, first)
        ids = [copy.id for copy in campaign.copies]
        to_teach = _to_teach(history, _blamed(campaign) if label == "spam" else ids, label)
        was_recalled = any(found.state in IN_JUNK for found in Ledger(history.database).recalled_with(ids))
        fates = fates_of(history, ids)
    done = Judgement(campaign.id, label, len(ids), len(to_teach))
    lessons.teach(actor, to_teach, label)
    held = {id for id, _, status in fates if status == "quarantined"}
    if label == "ham":
        # A virus, or what one of the administrator's rules holds, is not held as spam.
        guarded = {id for id, rule, status in fates if status == "quarantined" and needs_administrator(rule)}
        _release(actor, sorted(held - guarded), done, should_stop)
        if was_recalled:
            _undo_recall(actor, done, should_stop)
    done.still_held, done.troubles = len(held) - done.released, done.troubles[:_MOST_TROUBLES]
    with open_history(actor.config, tenant=actor.tenant) as history:
        done.standing = campaign_of(history, to_teach[-1], is_exact=False).standing
    done.overruled = _overruled(actor, {rule: id for id, rule, _ in fates}.values(), label)
    return done


@Needs("see", tenants=True)
def recalled_for(actor: Actor, mail_id: str) -> set[str]:
    """The recipients whose copy of this message a recall has in Junk."""
    with open_history(actor.config, tenant=actor.tenant) as history:
        copies = Ledger(history.database).deliveries([mail_id])
    return {copy.recipient for copy in copies if copy.recall_of and copy.state in IN_JUNK}


def _overruled(actor: Actor, examples: Iterable[str], label: Label) -> list[Outlook]:
    engine = Engine(actor.config)
    outlooks = (found for id in examples for found in outlook.of_message(actor, engine, id))
    # `sentences` tells of copies that a sender's good record spares.
    causes = {
        (found.rule, found.name): found
        for found in outlooks
        if not found.meets(label) and (label == "ham" or found.cause in ("list", "rule"))
    }
    return list(causes.values())


def _blamed(campaign: Campaign) -> list[str]:
    """If every sender has a good record, it is they whom the administrator means."""
    return [copy.id for copy in campaign.copies if not copy.is_spared] or [
        copy.id for copy in campaign.copies
    ]


def _to_teach(history: History, ids: list[str], label: Label) -> list[str]:
    """The latest copies that have their text, and all that the site was taught otherwise."""
    digests = digests_of(history, ids)
    if not (scored := [id for id in ids if id in digests]):
        raise lessons.NotScoredError("no copy was scored, so there is nothing to learn from")
    known = history.lessons(digests.values())
    mistaught = [
        id
        for id in scored[:-_MOST_LESSONS]
        if any(
            lesson.user == owner_of(history.tenant) and lesson.label != label
            for lesson in known.get(digests[id], ())
        )
    ]
    return mistaught + scored[-_MOST_LESSONS:]


def _release(actor: Actor, ids: list[str], done: Judgement, should_stop: Callable[[], bool]) -> None:
    for mail_id in ids:
        if should_stop():
            return
        try:
            release(actor, mail_id)
            done.released += 1
        except (MailguardError, OSError) as error:
            done.troubles.append(str(error))
            if isinstance(error, NextHopError):
                return


def _undo_recall(actor: Actor, done: Judgement, should_stop: Callable[[], bool]) -> None:
    try:
        done.undone = undo_recall(actor, done.id, lambda _: should_stop())
        done.troubles += [f"{copy.user}: {copy.cause}" for copy in done.undone.copies if copy.cause]
    except (MailguardError, OSError) as error:
        done.troubles.append(f"The recalled copies are still in Junk: {error}")


def _summary(history: History, campaign: Campaign, in_junk: Counter[str]) -> CampaignSummary:
    copies, people = campaign.copies, history.config.people
    example = _blamed(campaign)[0]
    [(author, subject)] = headlines_of(history, [example]) or [("", "")]
    reporters: dict[Label, set[str]] = {"spam": set(), "ham": set()}
    for report in campaign.reports:
        name = report.person or "administrator"
        if history.tenant and report.person and history.config.tenancy.of_owner(name) != history.tenant:
            name = "others"
        reporters[report.label].add("trap" if report.is_trap else name)
    return CampaignSummary(
        campaign.id,
        campaign.standing,
        copies[0].time,
        copies[-1].time,
        len(copies),
        len(set(map(people.person, {address for copy in copies for address in copy.recipients}))),
        dict(Counter(copy.verdict for copy in copies).most_common()),
        sorted(reporters["spam"]),
        sorted(reporters["ham"]),
        sum(in_junk.get(copy.id, 0) for copy in copies),
        Example(example, author, subject),
    )
