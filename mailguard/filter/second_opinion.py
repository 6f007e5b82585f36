"""Asks the semantic model about doubtful mail. If it cannot answer, the words decide."""

import asyncio
import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.core.errors import MailguardError
from mailguard.core.reason import Argument, Reason, about, because, listing
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail
from mailguard.message.features.passages import Passage
from mailguard.scoring.opinion import Opinion
from mailguard.scoring.semantic.encoder import ModelError, encoder_in
from mailguard.scoring.semantic.neighbours import (
    Nearest,
    Points,
    is_doubtful,
    lessons_wanted,
    weight_of,
    with_meaning,
)
from mailguard.scoring.semantic.text import opening_of
from mailguard.store.lessons import AGREED, SITE, USER_PREFIX, layer_of
from mailguard.store.personal import MAX_LAYERS_SCORED, PersonalLayers
from mailguard.store.recent_embeddings import name_in_manifest, read_recent
from mailguard.store.snapshot import Snapshot, snapshot_dir

NAME = "meaning"
# People's files have a cache of their own, so that they never push out the site's.
_SITE_FILES, _PEOPLES_FILES = 2, 16
_NAMED = 3
_NOTHING = Nearest([], 0), Nearest([], 0)

log = logging.getLogger(__name__)
MOST_WAITING = 8


class Question(NamedTuple):
    passages: list[Passage]
    wanted: dict[str, tuple[int, int]]
    """The layer of each recipient who is in doubt, with the embedded spam and ham that an answer needs."""
    reader: str
    """The one layer whose lessons may be named beside the site's. Recipients share a history entry."""


class Answer(NamedTuple):
    result: CheckResult
    weights: dict[str, float]

    @classmethod
    def none(cls, outcome: str, cause: str | Reason) -> "Answer":
        return cls(CheckResult(NAME, outcome, about(cause)), {})

    def give_to(self, mail: Mail) -> None:
        """It counts when the message is judged again."""
        mail.results[NAME], mail.meaning = [self.result], self.weights


class SecondOpinion:
    def __init__(self, folder: Path, snapshot: Snapshot, config: Config) -> None:
        self._folder, self._snapshot, self._snapshot_dir = folder, snapshot, snapshot_dir(config.state_dir)
        self._personal, self._tenancy = PersonalLayers(snapshot, config.people), config.tenancy
        self._shared = (SITE, AGREED) if config.store.agreement else (SITE,)
        self._site_points, self._peoples_points = (
            lru_cache(n)(_points) for n in (_SITE_FILES, _PEOPLES_FILES)
        )
        self._trouble = ""

    def load(self) -> None:
        """Load the model ahead of the first question, which would else wait for it."""
        try:
            encoder_in(self._folder)
        except ModelError as error:
            self._warn(str(error))

    def question(self, passages: list[Passage], opinions: dict[str, Opinion]) -> Question | None:
        """`opinions` are by the layer of each recipient."""
        wanted = {name: lessons_wanted(opinion) for name, opinion in opinions.items() if is_doubtful(opinion)}
        return Question(passages, wanted, min(opinions) if len(opinions) == 1 else SITE) if wanted else None

    def heard(self, mail: Mail, layer: str, opinion: Opinion) -> Opinion:
        if mail.meaning and layer in mail.meaning and is_doubtful(opinion):
            return with_meaning(opinion, mail.meaning[layer])
        return opinion

    def answer(self, question: Question) -> Answer:
        """Never raises."""
        try:
            with contextlib.suppress(FileNotFoundError):
                return self._answer(question)
            # A lesson has just replaced the file.
            self._snapshot.refresh()
            return self._answer(question)
        except (MailguardError, OSError) as error:
            self._warn(str(error))
            return Answer.none("error", str(error))
        except Exception:
            log.exception("the second opinion failed")
            return Answer.none("error", because("meaning-failed"))

    def _answer(self, question: Question) -> Answer:
        encoder = encoder_in(self._folder)
        vector = encoder.embed(opening_of(question.passages))
        if not any(vector):
            return Answer(CheckResult(NAME, "illegible"), {})
        of_site = self._nearest(_NOTHING, self._shared, encoder.name, vector)
        weights, shown = {}, of_site
        for layer, (least_spam, least_ham) in question.wanted.items():
            own = self._personal.layers_of(layer) if layer.startswith(USER_PREFIX) else []
            if tenant := self._tenancy.of_person(layer.removeprefix(USER_PREFIX)):
                own.insert(1, layer_of(owner_of(tenant)))
            spam, ham = self._nearest(of_site, tuple(own[:MAX_LAYERS_SCORED]), encoder.name, vector)
            if spam.lessons >= least_spam and ham.lessons >= least_ham:
                weights[layer] = weight_of(spam, ham)
            if layer == question.reader:
                shown = spam, ham
        if not weights:
            cause = because("meaning-too-few")
            self._warn(f"semantic.model: {cause}")
            return Answer.none("untrained", cause)
        self._trouble = ""
        return Answer(_result(*shown), weights)

    def _nearest(
        self, so_far: tuple[Nearest, Nearest], layers: tuple[str, ...], model: str, vector: bytes
    ) -> tuple[Nearest, Nearest]:
        spam, ham = so_far
        for layer in layers:
            if entry := self._snapshot.manifest.layers.get(name_in_manifest(layer, model)):
                points = self._site_points if layer in self._shared else self._peoples_points
                its_spam, its_ham = points(self._snapshot_dir / min(entry.files), len(vector))
                spam, ham = spam.joined(its_spam.nearest(vector)), ham.joined(its_ham.nearest(vector))
        return spam, ham

    def _warn(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            log.warning("%s. The words decide alone", trouble)


def _points(path: Path, dimensions: int) -> list[Points]:
    """The spam and the ham. An import can bring a vector of any length."""
    classes = ([lesson for lesson in some if len(lesson.vector) == dimensions] for some in read_recent(path))
    return [
        Points.of([lesson.vector for lesson in some], [lesson.subject for lesson in some], dimensions)
        for some in classes
    ]


def _result(spam: Nearest, ham: Nearest) -> CheckResult:
    if not (spam.lessons and ham.lessons):
        return CheckResult(NAME, "personal")
    return CheckResult(NAME, "spam" if weight_of(spam, ham) > 0 else "ham", about(_named(spam), _named(ham)))


def _named(nearest: Nearest) -> Argument:
    names = []
    for lesson in nearest.neighbours[:_NAMED]:
        name = because("quoted", lesson.subject) if lesson.subject else because("meaning-unnamed")
        names.append(because("meaning-neighbour", name, float(lesson.cosine)))
    return listing(names)


class ModelQueue:
    """Puts a worker's questions to the model in turn, so that other mail never waits for it."""

    def __init__(self, second_opinion: SecondOpinion, timeout_seconds: float) -> None:
        self._second_opinion, self._timeout_seconds = second_opinion, timeout_seconds
        self._thread = ThreadPoolExecutor(1, "semantic")
        self._unanswered: set[asyncio.Future[Answer]] = set()
        self._thread.submit(second_opinion.load)

    async def ask(self, question: Question) -> Answer:
        # Questions that ran out of time count too, so a model that hangs soon delays nothing.
        if len(self._unanswered) >= MOST_WAITING:
            return Answer.none("busy", because("meaning-busy", MOST_WAITING))
        answer = asyncio.wrap_future(self._thread.submit(self._second_opinion.answer, question))
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.discard)
        await asyncio.wait([answer], timeout=self._timeout_seconds)
        if answer.done():
            return answer.result()
        return Answer.none("timeout", because("meaning-timeout", self._timeout_seconds))
