"""One poll of all the configured sources. A source that fails is named, and the others go on."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, field
from itertools import chain

from mailguard.config import Config
from mailguard.config.sources import Source
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import exclusive_lock, make_private_dir
from mailguard.learning.following.account import (
    KEY_PREFIX,
    AccountPoll,
    bookmark_keys,
    our_header,
    was_in_flood,
)
from mailguard.learning.following.rereading import Reembedding, Rereading, messages_in
from mailguard.learning.following.sources import FollowedAccount, accounts_of, described, layer_taught
from mailguard.learning.following.state import AccountSummary
from mailguard.learning.mailboxes.bookmarks import Bookmark, Bookmarks, NewMessages
from mailguard.learning.mailboxes.folders import Skipped
from mailguard.learning.mailboxes.formats import ENCRYPTED
from mailguard.learning.mailboxes.reader import Advance, Message, ignore
from mailguard.learning.mailboxes.screening import HamScreen, without_recalled
from mailguard.learning.training.messages import Unwrapping
from mailguard.learning.training.trainer import LearnResult, Teaching, Trainer
from mailguard.store.db.database import StoreError
from mailguard.store.lessons import USER_PREFIX

_PATH_TEACHER = "folder"

Taught = Callable[[str, str, Mapping[str, int]], None]
"""Told whose folders taught, which layer, and how many lessons of each label. Presumed ones are left out."""


@dataclass
class PollResult:
    outcome: LearnResult = field(default_factory=LearnResult)
    changes: Counter[str] = field(default_factory=Counter)
    """How many lessons were added or corrected in each layer that had any."""
    failures: list[str] = field(default_factory=list)

    def add(self, outcome: LearnResult, layer: str) -> None:
        self.outcome = LearnResult(*map(sum, zip(astuple(self.outcome), astuple(outcome), strict=True)))
        if changed := outcome.new + outcome.corrected:
            self.changes[layer] += changed

    def fail(self, name: str, error: Exception) -> None:
        self.failures.append(described(name, error))


class Poll:
    """`check_stop` is called between messages, and may raise to give up."""

    def __init__(
        self,
        trainer: Trainer,
        skipped: Skipped,
        check_stop: Callable[[], None] = ignore,
        taught: Taught = ignore,
    ) -> None:
        self.result = PollResult()
        self._trainer, self._config = trainer, trainer.config
        self._tell_skipped, self._check_stop = skipped, check_stop
        self._taught, self._has_encrypted = taught, False
        self._bookmarks = Bookmarks(self._config.state_dir)

    def learn_paths(self, advance: Advance = ignore) -> None:
        by_layer = defaultdict(list)
        for source in self._config.sources:
            if source.path:
                with self._noting_failure(str(source.path)):
                    by_layer[layer_taught(self._config, source, source.user)].append(source)
        with self._lock():
            for layer, sources in by_layer.items():
                self._learn_paths(sources, layer, advance)

    def find_accounts(self) -> list[FollowedAccount]:
        return [
            account
            for source in self._config.sources
            for account in accounts_of(self._config, source, self._skipped, self.result.fail)
        ]

    def learn_accounts(
        self, accounts: Sequence[FollowedAccount], done: Callable[[], object] = ignore
    ) -> None:
        keys = [bookmark_keys(account.name, account.layer) for account in accounts]
        with self._lock():
            summaries = self._bookmarks.load((summary for summary, _ in keys), AccountSummary)
            this_store = ("", self._trainer.store.identity)
            for followed, its_keys in zip(accounts, keys, strict=True):
                self._check_stop()
                if (summary := summaries.get(its_keys[0])) and summary.store not in this_store:
                    summary = None
                with self._noting_failure(followed.name), followed.open() as account:
                    account_poll = AccountPoll(
                        self._trainer, account, followed.name, followed.layer, self._check_stop
                    )
                    self.result.add(account_poll.run(self._bookmarks, its_keys, summary), followed.layer)
                    self._taught(followed.owner, followed.layer, account_poll.judged)
                done()
            if accounts and not self.result.failures:
                self._bookmarks.prune(KEY_PREFIX, set(chain(*keys)))

    def refresh_stale(self, accounts: Sequence[FollowedAccount]) -> None:
        trainer, bookmarks, outcome = self._trainer, self._bookmarks, self.result.outcome
        outcome.refreshed += self._reread(Rereading(trainer, bookmarks), accounts)
        if folder := self._config.semantic.model:
            outcome.embedded += self._reread(Reembedding(trainer, bookmarks, folder), accounts)

    def _reread(self, rereading: Rereading | Reembedding, accounts: Sequence[FollowedAccount]) -> int:
        lessons = 0
        with self._lock():
            for name, source in ((str(entry.path), entry) for entry in self._config.sources if entry.path):
                with self._noting_new_failure(name):
                    if rereading.is_due(name, layer := layer_taught(self._config, source, source.user)):
                        messages = NewMessages(
                            name, Bookmark(), ignore, ignore, self._config.limits.message_bytes
                        )
                        lessons += rereading.run(name, layer, messages)
            for followed in accounts:
                if rereading.is_due(followed.name, followed.layer):
                    with self._noting_new_failure(followed.name), followed.open() as account:
                        lessons += rereading.run(
                            followed.name, followed.layer, messages_in(account, followed.name)
                        )
        return lessons

    @contextlib.contextmanager
    def _noting_new_failure(self, name: str) -> Iterator[None]:
        """A source that has just failed is not reported twice."""
        with self._noting_failure(name):
            yield
        self.result.failures[:] = dict.fromkeys(self.result.failures)

    def _skipped(self, name: str, reason: str) -> None:
        self._has_encrypted |= reason == ENCRYPTED
        self._tell_skipped(name, reason)

    def _lock(self) -> AbstractContextManager[None]:
        """`retrain` and the daemon share the bookmarks."""
        return exclusive_lock(make_private_dir(self._config.state_dir) / "following.lock")

    @contextlib.contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        self._has_encrypted = False
        try:
            yield
            if self._has_encrypted:
                raise MailguardError(f"has mail that is {ENCRYPTED}")
        except StoreError:
            raise
        except (MailguardError, OSError) as error:
            self.result.fail(name, error)

    def _learn_paths(self, sources: Sequence[Source], layer: str, advance: Advance) -> None:
        def key(source: Source) -> str:
            return f"{self._trainer.store.identity} {layer} {source.label} {source.path}"

        def counted(teachings: Iterable[Teaching]) -> Iterator[Teaching]:
            for teaching in teachings:
                labels[teaching.label] += not teaching.presumed
                yield teaching

        max_bytes, labels = self._config.limits.message_bytes, Counter[str]()
        old = {source: self._bookmarks.load([key(source)], Bookmark).get(key(source)) for source in sources}
        new_messages = {
            source: NewMessages(str(source.path), bookmark or Bookmark(), self._skipped, advance, max_bytes)
            for source, bookmark in old.items()
        }
        unwrapping = Unwrapping(self._trainer, layer)
        teachings = chain.from_iterable(
            self._teachings(source, messages, unwrapping, layer, old[source] is None)
            for source, messages in new_messages.items()
        )
        # One transaction, so that a message in sources of both classes is ham whatever their order.
        if first := next(teachings, None):
            outcome = unwrapping.learn(counted(chain([first], teachings)))
            self.result.add(outcome, layer)
            if outcome.new or outcome.corrected:
                self._taught("", layer, labels)
        for source, messages in new_messages.items():
            if messages.is_finished and messages.bookmark != old[source]:
                self._bookmarks.save(key(source), messages.bookmark)

    def _teachings(
        self,
        source: Source,
        messages: Iterable[Message],
        unwrapping: Unwrapping,
        layer: str,
        is_first_reading: bool,
    ) -> Iterator[Teaching]:
        assert source.label
        messages = without_recalled(messages, source.label)
        if source.label == "ham":
            messages = HamScreen(self._config.following, self._skipped).passed(messages)
        with self._noting_failure(str(source.path)):
            opened = (
                (read.raw, found) for read in messages for found in unwrapping.materials([read], source.label)
            )
            for raw, material in opened:
                self._check_stop()
                # It may have lain here since before somebody corrected it: there is no bookmark to tell, or
                # delivery would have filed it here.
                header = our_header(raw)
                if source.label == "spam" and was_in_flood(header):
                    continue
                is_as_filed = header and header.startswith(b"spam;") == (source.label == "spam")
                is_doubtful = is_first_reading or is_as_filed
                known = self._trainer.find(layer, [material.digest]) if is_doubtful else {}
                is_overruled = any(
                    not note.presumed and note.teacher != _PATH_TEACHER for _, note in known.values()
                )
                yield Teaching(material, source.label, teacher=_PATH_TEACHER, presumed=is_overruled)


def erase_bookmarks(config: Config, tenant: str) -> None:
    """Those of the tenant's sources. An account's keys are hashes, so the account must still be found."""

    def is_theirs(layer: str) -> bool:
        return (
            layer.startswith(USER_PREFIX)
            and config.tenancy.of_owner(layer.removeprefix(USER_PREFIX)) == tenant
        )

    hashed = {
        key
        for source in config.sources
        for account in accounts_of(config, source, ignore, ignore)
        if is_theirs(account.layer)
        for key in bookmark_keys(account.name, account.layer)
    }
    Bookmarks(config.state_dir).erase(lambda key: key in hashed or any(map(is_theirs, key.split())))
