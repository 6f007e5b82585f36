"""Teaches the store, exactly: a repeat changes nothing, and the other label moves the message."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mailguard.campaigns.fingerprint import Fingerprint
from mailguard.config import Config
from mailguard.core.clock import WatchedClock
from mailguard.core.statedir import make_private_dir
from mailguard.core.verdict import Label
from mailguard.learning.training.agreement import in_doubt
from mailguard.learning.training.autolearn.ledger import never_presume
from mailguard.learning.training.expiry import expire_lessons, expire_words, word_allowances
from mailguard.learning.training.fitting import (
    amend,
    count_lessons,
    current_mark,
    refit,
    refresh,
    stale_among,
)
from mailguard.learning.training.intake import Intake, Material
from mailguard.learning.training.method import corrects
from mailguard.learning.training.refitting import due_for_refit
from mailguard.learning.training.reporting import Reporting, fingerprints_of
from mailguard.learning.training.retired import RetiredTokens
from mailguard.learning.training.review import MAX_VOTES, Review
from mailguard.message.features.passages import Passage
from mailguard.scoring.layer import Layer
from mailguard.store.campaigns.reports import Reports
from mailguard.store.db.database import NoStoreError, StoreError
from mailguard.store.lessons import AGREED, SENT, SITE, TENANTS_LAYERS, USER_PREFIX, Note, chunks
from mailguard.store.list_entries import ListEntries
from mailguard.store.merging import move_lessons
from mailguard.store.personal import PersonalLayers
from mailguard.store.preferences import Preferences
from mailguard.store.publish import publish, publish_committed, store_is_lost
from mailguard.store.sent import SentMessage, sent_lessons
from mailguard.store.shares import Shares
from mailguard.store.snapshot import Snapshot, has_words
from mailguard.store.store import Store, open_store, store_location

if TYPE_CHECKING:
    from mailguard.learning.training.embedding import Embedder

# A change this large, in number and in share of the layer, is worth a refit. It may be all of one class.
_BULK_LESSONS, _BULK_SHARE = 10, 0.05
# A refit that a review brings on must not undo what somebody has just corrected.
_LATEST_UPHELD = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Teaching:
    material: Material
    label: Label
    category: str = ""
    """For the site's ham only."""
    teacher: str = "command"
    presumed: bool = False
    """Nobody judged the message. This never changes a lesson that somebody did judge."""


@dataclass
class LearnResult:
    new: int = 0
    corrected: int = 0
    known: int = 0
    contradictions: int = 0
    """Messages that were given with both labels at once."""
    refreshed: int = 0
    """Lessons of older features that now have today's tokens."""
    embedded: int = 0
    """Lessons that the semantic model has now seen for the first time, though they were known."""


@contextlib.contextmanager
def open_trainer(config: Config, create: bool = True) -> Iterator["Trainer"]:
    has_learned = has_words(config.state_dir)
    with contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(config, create and not has_learned))
        except NoStoreError:
            if has_learned:
                raise store_is_lost(store_location(config), config.state_dir) from None
            raise
        yield Trainer(config, store)


class Trainer:
    """Each change of lessons is one transaction, and is in this host's snapshot on return, or else warns."""

    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self._snapshot = Snapshot(config.state_dir)
        self._personal = PersonalLayers(self._snapshot, config.people, config.store.agreement)
        self._review = Review(config, store)
        self._reports = Reports(store.database)

    def material(self, raw: bytes, name: str = "") -> Material:
        return Material.of(raw, self.config, name)

    def find(self, layer: str, digests: Sequence[bytes]) -> dict[bytes, tuple[int, Note]]:
        """The id and note of each message that is a lesson, under any of the person's addresses."""
        with contextlib.suppress(StoreError):  # The next change mends a damaged snapshot.
            self._snapshot.refresh()
        found: dict[bytes, tuple[int, Note]] = {}
        for name in (*self._personal.others(layer), layer):
            found |= self.store.lessons.find(name, digests)
        return found

    def learn(self, teachings: Iterable[Teaching], layer: str = SITE) -> LearnResult:
        now = int(time.time())
        reporting = Reporting(self.config, self._snapshot, lambda digests: self.find(layer, digests))

        def notes_for(intake: Intake) -> Iterator[tuple[Note, list[Passage]]]:
            for teaching in teachings:
                if not (material := teaching.material).is_notice:
                    intake.names[material.digest] = material.name
                    if material.uncut:
                        reporting.uncut[material.digest] = material.uncut
                    note = Note(
                        material.digest,
                        teaching.label,
                        teaching.category,
                        teaching.teacher,
                        teaching.presumed,
                        now,
                        material.features,
                    )
                    yield note, material.passages

        self._catch_up()
        site = self._snapshot.layer(SITE) if layer == SITE else None
        with contextlib.closing(Intake(make_private_dir(self.config.state_dir), site, reporting)) as intake:
            embedder, notes = self._embedder(layer), notes_for(intake)
            intake.take(embedder.passing(notes) if embedder else notes)
            refreshed = self._refresh(intake, layer)
            fingerprints = reporting.fingerprints()
            with self.changing():
                outcome = self._learn(intake, layer, fingerprints)
                if embedder:
                    embedder.save()
                    outcome.embedded = max(len(embedder.waiting) - outcome.new - outcome.corrected, 0)
            try:
                is_urgent = layer == SITE and self._unsettles_agreement(intake)
                self.seek_agreement(is_urgent, teacher=layer)
            except (StoreError, OSError) as error:
                log.warning("the lessons are saved, but the users' could not be reviewed: %s", error)
        return replace(outcome, known=max(outcome.known - refreshed, 0), refreshed=refreshed)

    def refresh(self, materials: Iterable[Material], layer: str) -> int:
        """Refresh the messages that are stale lessons, and teach nothing. Returns how many."""
        notes = (
            (replace(note, presumed=True, features=material.features), material.passages)
            for material in materials
            for _, note in self.find(layer, [material.digest]).values()
            if note.features < material.features
        )
        self._catch_up()
        site = self._snapshot.layer(SITE) if layer == SITE else None
        with contextlib.closing(Intake(make_private_dir(self.config.state_dir), site)) as intake:
            intake.take(notes)
            refreshed = self._refresh(intake, layer)
        self.seek_agreement()
        return refreshed

    def embed(self, materials: Iterable[Material], layer: str) -> int:
        """Embed the messages that are lessons which the model has not seen. Returns how many."""
        if not (embedder := self._embedder(layer)):
            return 0
        for material in materials:
            for _, note in self.find(layer, [material.digest]).values():
                embedder.take(note, material.passages)
        if embedder.waiting:
            with self.changing():
                embedder.save()
        return len(embedder.waiting)

    def _embedder(self, layer: str) -> "Embedder | None":
        if not (folder := self.config.semantic.model):
            return None
        from mailguard.learning.training.embedding import Embedder

        return Embedder(folder, self.store, self.layers_of(layer))

    def layers_of(self, layer: str) -> list[str]:
        return self._personal.layers_of(layer)

    def _refresh(self, intake: Intake, layer: str) -> int:
        if not any(stale_among(self.store, name, intake) for name in self.layers_of(layer)):
            return 0
        refreshed = 0
        with self.changing():
            for name in self.layers_of(layer):
                if ids := stale_among(self.store, name, intake):
                    refresh(self.store, name, ids, intake)
                    refreshed += len(ids)
                    if self._is_bulk(name, len(ids)):
                        self._refit(name)
        if layer == SITE:
            with self.changing():
                self.store.spellings.add(*intake.new_spellings(self._snapshot.layer(SITE)))
        return refreshed

    def forget(self, digests: Sequence[bytes], layer: str = SITE) -> int:
        """Returns how many of the messages were lessons."""
        forgotten: set[bytes] = set()
        never_presume(self.config, digests, self._review.tenant_of(layer))
        with self.changing():
            for name in self.layers_of(layer):
                found = self.store.lessons.find(name, digests)
                ids = [number for number, _ in found.values()]
                if self._is_bulk(name, len(ids)):
                    self.store.lessons.remove(ids)
                    self._refit(name)
                else:
                    count_lessons(self.store, name, ids, -1)
                forgotten.update(found)
            if layer == SITE or layer.startswith(TENANTS_LAYERS):
                forgotten.update(self._reports.forget_traps(digests, self._review.tenant_of(layer)))
            self._reports.prune(int(time.time()))
        if forgotten:
            self.seek_agreement(at_once=True)
        return len(forgotten)

    def forget_person(self, person: str) -> int:
        """Erase their choices, lists, lessons and record of sent mail. Returns how many of the last two."""
        if not person:
            raise ValueError("the empty name is the site's, not a person's")
        return self._forget_owners(lambda name: person in (name, self.config.people.person(name)))

    def forget_tenant(self, tenant: str) -> int:
        """As `forget_person`, for the tenant and all its people."""
        if not tenant:
            raise ValueError("the empty name is the site's, not a tenant's")
        with self.changing():
            self._reports.erase_tenant(tenant)
        return self._forget_owners(lambda name: self.config.tenancy.of_owner(name) == tenant)

    def _forget_owners(self, is_theirs: Callable[[str], bool]) -> int:
        lessons, erased = self.store.lessons, 0
        with self.changing():
            for layer in self._people():
                if is_theirs(layer.removeprefix(USER_PREFIX)):
                    lessons.remove(own := lessons.oldest_first(layer))
                    self.store.words.drop(layer)
                    erased += len(own)
            teachers = filter(is_theirs, lessons.teachers(SENT))
            if sent := [number for teacher in teachers for number in lessons.taught_by(SENT, teacher)]:
                # Counted afresh, or the chain of changes would keep the keys that are taken out.
                lessons.remove(sent)
                self.store.words.drop(SENT)
                count_lessons(self.store, SENT, lessons.oldest_first(SENT))
            erased += len(sent)
            entries = ListEntries(self.store.database)
            entries.remove([entry for entry in entries.all() if is_theirs(entry.person)])
            Preferences(self.store.database).erase(is_theirs)
            self._reports.prune(int(time.time()))
        self.seek_agreement(at_once=True)
        self.store.database.reclaim_space()
        return erased

    def note_trapped(self, materials: Iterable[Material], tenant: str = "") -> None:
        """Report mail that came to a trap. Unlike a presumed lesson, this changes no word's count."""
        self._catch_up()
        messages = [(material.digest, material.passages) for material in materials]
        if fingerprints := fingerprints_of(messages, self.config, self._snapshot):
            with self.changing():
                self._reports.add(fingerprints, int(time.time()), is_trap=True, tenant=tenant)

    def note_sent(self, messages: Sequence[SentMessage]) -> None:
        lessons = sent_lessons(messages)
        with self.changing():
            known = self.store.lessons.find(SENT, [lesson.note.digest for lesson in lessons])
            new = [lesson for lesson in lessons if lesson.note.digest not in known]
            self.store.lessons.add(SENT, new)
            count_lessons(self.store, SENT, [lesson.id for lesson in new])

    def refit(self) -> None:
        """Expire what is over the limits, and refit what has changed."""
        has_lost_words = self._expire()
        with self.changing():
            site = self.store.words.layer(SITE)
            if site.stamp and site.fitted != current_mark(self.store, SITE):
                self._refit(SITE)
        # Among so many, a few new lessons can wait for the next review that is due.
        if has_lost_words or sum(self._review.users_lessons()) <= MAX_VOTES or self._review.is_due():
            with self.changing():
                self._review.run(self._snapshot.layer(SITE), afresh=has_lost_words)
            self._review_tenants(afresh=has_lost_words)
        self._refit_people(due_for_refit(self.store.words.layers(), all_urgent=True))
        self.store.database.reclaim_space()

    def mend(self) -> None:
        """Take retired tokens out of an older release's lessons, and refit the layers that had any."""
        with self.changing():
            if self.store.is_mended:
                return
            retired = RetiredTokens(self.config, self.store)
            changed = [layer for layer in (SITE, *self._people()) if retired.remove_from(layer)]
            if changed:
                site = self._refit(SITE) if SITE in changed else self._snapshot.layer(SITE)
                self._review.run(site, afresh=True)
            self.store.mark_mended(True)
        self._refit_people([layer for layer in changed if layer != SITE], _LATEST_UPHELD)

    def seek_agreement(self, at_once: bool = False, teacher: str = SITE) -> None:
        """Review the users' lessons if that is due. `teacher` is a layer that has just been taught."""
        if not (at_once or self._review.is_due()):
            return
        with self.changing():
            has_changed = self._review.run(self._snapshot.layer(SITE))
        if self._review_tenants() or has_changed:
            due = due_for_refit(self.store.words.layers(), all_urgent=False)
            self._refit_people(due if teacher in (SITE, *due) else [teacher, *due], _LATEST_UPHELD)

    def _review_tenants(self, afresh: bool = False) -> bool:
        """Returns whether what any tenant's users agree on has changed."""
        if not self._review.has_tenants():
            return False
        with self.changing():
            changed = self._review.run_in_tenants(self._personal, afresh)
            self._unsettle_users(changed)
        return bool(changed)

    def _unsettle_users(self, tenants: Sequence[str]) -> None:
        """Their steps were fitted on top of their tenant, so they are due for a refit."""
        for layer in self._people() if tenants else ():
            if not layer.startswith(TENANTS_LAYERS) and self._review.tenant_of(layer) in tenants:
                self.store.words.mark_fitted(layer, "")

    def _unsettles_agreement(self, intake: Intake) -> bool:
        """Whether a judgement for the site took a step, or is overruled, which the agreed layer must heed."""
        if not self.store.words.layer(AGREED).stamp:
            return False
        self._snapshot.refresh()
        judged = self.store.lessons.find(
            SITE, [note.digest for note in intake.notes.values() if not note.presumed]
        )
        for lessons in self.store.lessons.load([number for number, _ in judged.values()]):
            examples = [lesson.example for lesson in lessons]
            if any(example.step for example in examples) or in_doubt(self._personal.site(), examples):
                return True
        return False

    def _refit_people(self, layers: Sequence[str], upheld: int = 0) -> None:
        # In groups, so that other writers get a turn in between.
        for group in chunks(layers, 100):
            with self.changing():
                for layer in group:
                    if self.store.words.layer(layer).stamp:
                        self._refit(layer, Shares(self.store.database).rulings(layer, upheld))

    def _people(self) -> list[str]:
        return sorted(name for name in self.store.words.layers() if name.startswith(USER_PREFIX))

    def _expire(self) -> bool:
        """Returns whether words were taken out of lessons."""
        limits = self.config.store
        with self.changing():
            horizon = WatchedClock(self.config.state_dir).horizon(self.config.people.reply_days)
            count_lessons(self.store, SENT, self.store.lessons.past(SENT, horizon), -1)
            layers = [SITE, *self._people()]
            expire_lessons(self.store, layers, limits.max_lessons, self._review.tenant_of)
            self._reports.prune(int(time.time()))
        with self.changing():
            # No file has fewer than 8 bytes for a word, so most stores need no closer look.
            files = [layer.files for layer in self._snapshot.manifest.layers.values()]
            if sum(sum(sizes.values()) for sizes in files) <= 8 * limits.max_words:
                return False
            sizes = {layer: self._snapshot.layer(layer).size for layer in layers}
            allowances = word_allowances(sizes, limits.max_words, self._review.tenant_of)
            for layer in (too_large := [name for name in layers if sizes[name] > allowances[name]]):
                expire_words(self.store, layer, allowances[layer])
        return bool(too_large)

    def _catch_up(self) -> None:
        publish(self.store, self.config.state_dir)
        self._snapshot.refresh()

    def _model(self, layer: str) -> Layer:
        """What a new lesson is fitted on, as the transaction began. The site's never depend on users'."""
        if layer == SITE:
            return self._snapshot.layer(SITE)
        beneath, own = self._beneath(layer), self._personal.layer(layer)
        return beneath + own if own else beneath

    def _beneath(self, layer: str) -> Layer:
        """What a person's layer, or a tenant's, is added to."""
        tenant = self._review.tenant_of(layer)
        return (
            self._personal.agreed(tenant)
            if layer.startswith(TENANTS_LAYERS)
            else self._personal.common(tenant)
        )

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction, with the snapshot brought level before it and after it."""
        with self.store.changing():
            self._catch_up()
            yield
        publish_committed(self.store, self.config.state_dir)

    def _learn(self, intake: Intake, layer: str, fingerprints: Mapping[bytes, Fingerprint]) -> LearnResult:
        outcome = LearnResult(known=intake.repeats, contradictions=intake.contradictions)
        self._gather_corrected(layer, intake.notes)
        known = self.find(layer, list(intake.notes))
        removed, added, confirmed = [], [], []
        for digest, note in intake.notes.items():
            if digest not in known:
                outcome.new += 1
                added.append(note)
                continue
            number, old = known[digest]
            if not corrects(note, old):
                outcome.known += 1
                if old.presumed and not note.presumed:
                    confirmed.append((number, replace(note, category=old.category)))
            else:
                outcome.corrected += 1
                removed.append(number)
                added.append(note)
        self.store.lessons.save_notes(confirmed)
        if added:
            self._add(intake, layer, added, removed)
        taught = [*added, *(note for _, note in confirmed)]
        if reported := {note.digest: made for note in taught if (made := fingerprints.get(note.digest))}:
            self._reports.add(reported, int(time.time()), tenant=self._review.tenant_of(layer))
        return outcome

    def _add(self, intake: Intake, layer: str, added: list[Note], removed: list[int]) -> None:
        if self._is_bulk(layer, len(added)):
            self.store.lessons.remove(removed)
            for notes in chunks(added):
                self.store.lessons.add(layer, list(intake.lessons(notes)))
            after = self._refit(layer)
            if layer.startswith(TENANTS_LAYERS):
                self._unsettle_users([self._review.tenant_of(layer)])
        else:
            after = amend(self.store, layer, self._model(layer), removed, list(intake.lessons(added)))
        if layer == SITE:
            self.store.spellings.add(*intake.new_spellings(after))

    def _gather_corrected(self, layer: str, notes: Mapping[bytes, Note]) -> None:
        """Move here the lessons that these notes correct, from the person's other addresses."""
        for other in self._personal.others(layer):
            found = self.store.lessons.find(other, list(notes))
            wrong = [number for digest, (number, old) in found.items() if corrects(notes[digest], old)]
            move_lessons(self.store.database, wrong, other, layer)

    def _is_bulk(self, layer: str, changes: int) -> bool:
        row = self.store.words.layer(layer)
        return changes >= max(_BULK_LESSONS, _BULK_SHARE * (row.spam + row.ham))

    def _refit(self, layer: str, upheld: Sequence[int] = ()) -> Layer:
        if layer != SITE:
            return refit(
                self.store, layer, self._beneath(layer) + self._personal.without_share(layer), upheld
            )
        fitted = refit(self.store, SITE, Layer())
        self.store.spellings.prune(fitted)
        return fitted
