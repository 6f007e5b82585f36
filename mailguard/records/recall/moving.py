"""One recall, or its undoing, from mailbox to mailbox. Nothing is ever deleted."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, timedelta
from typing import Literal

import msgspec

from mailguard.config import Config
from mailguard.core.addresses import shorter_forms
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import Label
from mailguard.learning.mailboxes.account import Roles
from mailguard.learning.mailboxes.folders import RECALL_KEYWORDS, placed_by_recall
from mailguard.message.headers.marking import OBSERVED
from mailguard.records.history.recalls import IN_JUNK, Delivery, Ledger, Left, State
from mailguard.records.recall.accounts import Accounts
from mailguard.records.recall.mailbox import INBOX, Mailbox, StoredCopy
from mailguard.store.lessons import chunks

Result = Literal["moved", "would-move", "moved-before", "restored", "busy", "failed"] | Left

_IDS_A_SEARCH = 50
# Servers compare dates in their own time zone.
_DATE_SLACK = timedelta(2)


class RecalledCopy(msgspec.Struct, frozen=True):
    """What became of one message in one person's mailbox."""

    id: str
    user: str
    result: Result
    was_read: bool = False
    cause: str = ""
    """Why it failed."""


class Mover:
    def __init__(self, config: Config, ledger: Ledger, since: date, is_trial: bool = False) -> None:
        """No copy was delivered before `since`. A trial only looks."""
        self._accounts, self._people, self._roles = Accounts(config), config.people, Roles(config.following)
        self._ledger, self._since, self._is_trial = ledger, since - _DATE_SLACK, is_trial
        # These are of the person whose turn it is, by the message's id.
        self._deliveries: list[Delivery] = []
        self._results: dict[str, Result] = {}
        self._read: set[str] = set()

    def recall(
        self, campaign_id: str, deliveries: Iterable[Delivery], wanted_by: Collection[str]
    ) -> Iterator[RecalledCopy]:
        """`wanted_by` are the people who have said that it is not spam."""
        for person, theirs in self._by_person(deliveries):
            with self._turn(theirs):
                self._deliveries = [ours._replace(recall_of=campaign_id) for ours in self._deliveries]
                self._results |= {
                    ours.id: "moved-before" for ours in self._deliveries if ours.state == "moved"
                }
                if person in wanted_by:
                    self._settle(self._waiting(), "wanted", "wanted")
                cause = self._visit(person, self._recall_from)
                tried = {ours.id for ours in self._deliveries if ours.state in (*IN_JUNK, "restored")}
                if cause:
                    self._note(set(self._waiting()) - tried, "failed")
                else:
                    self._settle(self._waiting(), "absent", "absent")
            yield from self._report(person, cause)

    def undo(self, deliveries: Iterable[Delivery]) -> Iterator[RecalledCopy]:
        for person, theirs in self._by_person(found for found in deliveries if found.state in IN_JUNK):
            with self._turn(theirs):
                if not (cause := self._visit(person, self._restore_in)):
                    self._settle(self._waiting(), "restored", "absent")
            yield from self._report(person, cause)

    def _by_person(self, deliveries: Iterable[Delivery]) -> list[tuple[str, list[Delivery]]]:
        people = defaultdict(list)
        for delivery in deliveries:
            people[self._people.person(delivery.recipient)].append(delivery)
        return sorted(people.items())

    @contextlib.contextmanager
    def _turn(self, asked: list[Delivery]) -> Iterator[None]:
        with contextlib.nullcontext(asked) if self._is_trial else self._ledger.claimed(asked) as ours:
            busy = {delivery.id for delivery in asked} - {delivery.id for delivery in ours}
            self._deliveries, self._results = ours, dict.fromkeys(sorted(busy), "busy")
            self._read = {delivery.id for delivery in asked if delivery.was_read}
            yield

    def _waiting(self) -> list[str]:
        return sorted({delivery.id for delivery in self._deliveries} - self._results.keys())

    def _report(self, person: str, cause: str) -> list[RecalledCopy]:
        results: dict[str, Result] = {**self._results, **dict.fromkeys(self._waiting(), "failed")}
        return [
            RecalledCopy(id, person, result, id in self._read, cause if result == "failed" else "")
            for id, result in sorted(results.items())
        ]

    def _visit(self, person: str, work: Callable[[Mailbox], None]) -> str:
        """Returns the cause of a failure. Two addresses of one person may each have an account."""
        delimiters, refusal, has_account = self._people.recipient_delimiter, "", False
        written = [shorter_forms(delivery.recipient, delimiters)[-1] for delivery in self._deliveries]
        for address in dict.fromkeys([person, *written]):
            if not self._waiting():
                break
            is_open = False
            try:
                with self._accounts.open(address) as mailbox:
                    is_open = has_account = True
                    work(mailbox)
            except (MailguardError, OSError) as error:
                if is_open:
                    return printable(str(error), 300)
                refusal = refusal or printable(str(error), 300)
        return "" if has_account else refusal

    def _recall_from(self, mailbox: Mailbox) -> None:
        folders = mailbox.folders()
        junk = self._junk_among(folders)
        in_doubt = {delivery.id for delivery in self._deliveries if delivery.state == "moving"}
        copies = self._find(mailbox, INBOX)
        reasons = {copy: _reason_to_leave(copy, bool(junk), copy.mail_id in in_doubt) for copy in copies}
        if movable := [copy for copy in copies if not reasons[copy]]:
            target = junk[0] if junk else "" if self._is_trial else mailbox.create_junk()
            self._move(mailbox, movable, target, "spam")
        for copy, reason in reasons.items():
            if reason:
                self._settle([copy.mail_id], reason, reason)
        # The other folders are searched only to say what became of a copy, and whether it was read.
        for folder in (*junk, *(name for name in folders if name not in (INBOX, *junk))):
            for copy in self._find(mailbox, folder):
                if folder not in junk:
                    self._settle([copy.mail_id], "filed", "filed")
                elif copy.mail_id in in_doubt and placed_by_recall(copy.flags) == "spam":
                    self._settle([copy.mail_id], "moved", "moved-before")
                else:
                    self._settle([copy.mail_id], "in-junk", "in-junk")

    def _restore_in(self, mailbox: Mailbox) -> None:
        for folder in self._junk_among(mailbox.folders()):
            if ours := [copy for copy in self._find(mailbox, folder) if placed_by_recall(copy.flags)]:
                self._move(mailbox, ours, INBOX, "ham")

    def _junk_among(self, folders: dict[str, bool]) -> list[str]:
        """By special use first, and then by name."""
        ranks = {name: (is_junk, self._roles.of(name) == "junk") for name, is_junk in folders.items()}
        return sorted((name for name in ranks if any(ranks[name])), key=ranks.__getitem__, reverse=True)

    def _find(self, mailbox: Mailbox, folder: str) -> list[StoredCopy]:
        found = [
            copy
            for ids in chunks(self._waiting(), _IDS_A_SEARCH)
            for copy in mailbox.find(folder, ids, self._since)
            if copy.mail_id in ids
        ]
        self._read |= {copy.mail_id for copy in found if rb"\seen" in copy.flags}
        return [copy for copy in found if rb"\deleted" not in copy.flags]

    def _move(self, mailbox: Mailbox, copies: list[StoredCopy], target: str, label: Label) -> None:
        """The note keeps IMAPSieve's report from teaching, and the keyword keeps the next poll from it."""
        folder, uids, ids = copies[0].folder, [copy.uid for copy in copies], {copy.mail_id for copy in copies}
        is_recall = label == "spam"
        if self._is_trial:
            self._results |= dict.fromkeys(ids, "would-move")
            return
        self._note(ids, "moving" if is_recall else "restoring")
        for keyword_label in (label, *RECALL_KEYWORDS.keys() - {label}):
            mailbox.set_keyword(folder, uids, RECALL_KEYWORDS[keyword_label], is_on=keyword_label == label)
        mailbox.move(folder, uids, target)
        done: Literal["moved", "restored"] = "moved" if is_recall else "restored"
        self._settle(ids, done, done)

    def _settle(self, ids: Collection[str], state: State, result: Result) -> None:
        """Where a person has two copies of a message, the first that is settled stands for both."""
        ids = set(ids) - self._results.keys()
        self._note(ids, state)
        self._results |= dict.fromkeys(ids, result)

    def _note(self, ids: Collection[str], state: State) -> None:
        if ids and not self._is_trial:
            self._deliveries = [
                ours._replace(state=state, was_read=ours.id in self._read) if ours.id in ids else ours
                for ours in self._deliveries
            ]
            self._ledger.note([ours for ours in self._deliveries if ours.id in ids])


def _reason_to_leave(copy: StoredCopy, has_junk: bool, is_in_doubt: bool) -> Left | None:
    if rb"\answered" in copy.flags:
        return "answered"
    if rb"\flagged" in copy.flags:
        return "flagged"
    # Its owner has taken it out of Junk, where an earlier recall or the delivery put it.
    was_recalled = placed_by_recall(copy.flags) == "spam" and not is_in_doubt
    was_marked = copy.header.lstrip().startswith(b"spam;") and OBSERVED.encode() not in copy.header
    return "wanted" if was_recalled or (was_marked and has_junk and rb"\seen" in copy.flags) else None
