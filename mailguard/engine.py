"""The one way to score a message."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from mailguard import policy
from mailguard.batches import in_batches
from mailguard.config import Config
from mailguard.config.filter import FilterSettings
from mailguard.errors import MailguardError
from mailguard.lists import Lists
from mailguard.mail import Decision, Mail
from mailguard.message.fields import Field
from mailguard.message.mime import take_apart
from mailguard.message.reading import Reading, read_content
from mailguard.message.senders import answered_message_ids
from mailguard.message.tokens import Bags, Scan
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.evidence import Evidence
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores
from mailguard.store.lessons import CATEGORY_PREFIX, SENT, SITE, layer_of
from mailguard.store.sent import sent_keys
from mailguard.store.snapshot import Manifest, Snapshot

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Parsed:
    mail: Mail
    fields: list[Field]
    reading: Reading


@dataclass(slots=True)
class Assessment(Decision):
    """A decision with what it rests on. Those parts are missing after a fault."""

    parsed: Parsed | None = None
    evidence: Evidence | None = None
    """For the overall judgement."""


class _Reader(NamedTuple):
    """One recipient's view of a batch."""

    settings: FilterSettings
    layer: Layer
    trained: bool
    scores: list[float]
    weights: Floats
    start: float


class Engine:
    """Scores from the snapshot on disk, which it follows by itself. It never opens the store."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._snapshot = Snapshot(config.state_dir)
        self._lists = Lists(config.people)
        self._score = scorer_for(config.filter)
        self._sorter: tuple[Manifest | None, Callable[[Bags], list[str]]] = None, _no_categories

    def judge(self, mail: Mail) -> Assessment:
        """Never raises: a fault gives an `unsure` verdict. May be called from several threads."""
        try:
            return self._assess(self._parse([mail]))[0]
        except Exception as error:
            expected = isinstance(error, MailguardError | OSError)
            log.error("id=%s could not be scored: %r", mail.id, error, exc_info=not expected)
            return Assessment(mail.id, policy.FAULT)

    def judge_all(self, mails: Iterable[Mail]) -> Iterator[Assessment]:
        """The same verdicts for a stream of mail, at less cost. Here a fault is raised."""
        for _, run in groupby(mails, attrgetter("recipients")):
            for batch in in_batches(run, lambda mail: len(mail.raw)):
                yield from self._assess(self._parse(batch))

    def lessons_needed(self) -> tuple[int, int]:
        """How many more spam and ham messages must be learned before mail is judged."""
        try:
            self._snapshot.refresh()
        except (MailguardError, OSError) as error:
            log.error("%s", error)
        site, least = self._snapshot.manifest.layers.get(SITE), self.config.filter.min_lessons
        return (max(least - site.spam, 0), max(least - site.ham, 0)) if site else (least, least)

    def _parse(self, mails: list[Mail]) -> list[Parsed]:
        tag, servers = self.config.filter.subject_tag, self.config.people.authentication_servers
        contents = [take_apart(mail.raw) for mail in mails]
        return [
            Parsed(mail, content.fields, read_content(content, tag, () if mail.from_stranger else servers))
            for mail, content in zip(mails, contents, strict=True)
        ]

    def _assess(self, batch: list[Parsed]) -> list[Assessment]:
        """All of a batch has the same recipients."""
        scan = Scan([parsed.reading.passages for parsed in batch])
        bags = scan.bags()
        self._snapshot.refresh()
        recipients = batch[0].mail.recipients
        readers = self._readers(recipients or ("",), bags)
        assessments = []
        for number, (parsed, category, span) in enumerate(
            zip(batch, self._categorise(bags), bags.spans(), strict=True)
        ):
            mail, reading = parsed.mail, parsed.reading
            listed = self._lists.rule_for(mail, parsed.fields, reading.auth_results)
            is_reply = self._is_reply(parsed.fields)
            judgements = [
                policy.judge(
                    one.scores[number],
                    one.trained,
                    reading.has_gtube,
                    category,
                    one.settings,
                    listed,
                    is_reply,
                )
                for one in readers
            ]
            overall = policy.mildest(judgements) if len(judgements) > 1 else judgements[0]
            reader = readers[judgements.index(overall)]
            evidence = Evidence(scan, reader.layer, bags.keys[span], reader.weights[span], reader.start)
            by_recipient = dict(zip(recipients, judgements, strict=True)) if recipients else {}
            assessments.append(Assessment(mail.id, overall, by_recipient, parsed, evidence))
        return assessments

    def _readers(self, recipients: tuple[str, ...], bags: Bags) -> list[_Reader]:
        """Each distinct model scores once, however many recipients share it."""
        site, layers = self._snapshot.layer(SITE), self._snapshot.manifest.layers
        scored: dict[str, tuple[Layer, Scores]] = {}
        readers = []
        for address in recipients:
            person = self.config.people.person(address)
            name = layer_of(person) if layer_of(person) in layers else SITE
            if name not in scored:
                layer = site if name == SITE else site + self._snapshot.layer(name)
                scored[name] = layer, self._score(layer, bags)
            layer, (scores, weights, start) = scored[name]
            settings = policy.settings_for(person, self.config)
            trained = policy.is_trained(layer.spam, layer.ham, settings)
            readers.append(_Reader(settings, layer, trained, scores.tolist(), weights, start))
        return readers

    def _is_reply(self, fields: list[Field]) -> bool:
        if SENT not in self._snapshot.manifest.layers or not self.config.people.reply_days:
            return False
        answered = answered_message_ids(fields)
        return bool(answered and self._snapshot.layer(SENT).lookup(sent_keys(answered)).any())

    def _categorise(self, bags: Bags) -> list[str]:
        manifest = self._snapshot.manifest
        if self._sorter[0] is not manifest:
            sort: Callable[[Bags], list[str]] = _no_categories
            if names := sorted(name for name in manifest.layers if name.startswith(CATEGORY_PREFIX)):
                from mailguard.scoring.categories import Sorter

                layers = {name.removeprefix(CATEGORY_PREFIX): self._snapshot.layer(name) for name in names}
                sort = Sorter(self._snapshot.layer(SITE), layers).sort
            self._sorter = manifest, sort
        return self._sorter[1](bags)


def _no_categories(bags: Bags) -> list[str]:
    return [""] * len(bags)
