"""The one way to score a message."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from mailguard.checks.lists import Lists
from mailguard.config import Config
from mailguard.config.filter import FilterSettings
from mailguard.errors import MailguardError
from mailguard.features.passages import Reading, read_content
from mailguard.features.tokens import Bags, Scan
from mailguard.message.fields import Field
from mailguard.message.mime import take_apart
from mailguard.message.senders import answered_message_ids
from mailguard.pipeline import policy
from mailguard.plumbing.batches import in_batches
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.evidence import Evidence
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats
from mailguard.store.lessons import CATEGORY_PREFIX, SENT, SITE, layer_of
from mailguard.store.personal import PersonalLayers
from mailguard.store.sent import sent_keys
from mailguard.store.snapshot import Manifest, Snapshot
from mailguard.verdict import Decision, Judgement, Mail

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


class _View(NamedTuple):
    """One message as one model sees it."""

    layer: Layer
    score: float
    weights: Floats
    start: float


class Engine:
    """Scores from the snapshot on disk, which it follows by itself. It never opens the store."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._snapshot = Snapshot(config.state_dir)
        self._personal = PersonalLayers(self._snapshot, config.people)
        self._lists = Lists(config.people)
        self._reader = lru_cache(1024)(partial(_reader, config))
        self._score = scorer_for(config.filter)
        self._sorter: tuple[Manifest | None, Callable[[Bags], list[str]]] = None, _no_categories

    def judge(self, mail: Mail) -> Assessment:
        """Never raises: a fault gives an `unsure` verdict. May be called from several threads."""
        return self.judge_together([mail])[0]

    def judge_together(self, mails: list[Mail]) -> list[Assessment]:
        """As `judge` would each, at less cost."""
        try:
            return self._assess(self._parse(mails))
        except Exception as error:
            if len(mails) > 1:
                return list(map(self.judge, mails))
            expected = isinstance(error, MailguardError | OSError)
            log.error("id=%s could not be scored: %r", mails[0].id, error, exc_info=not expected)
            return [Assessment(mails[0].id, policy.FAULT)]

    def judge_all(self, mails: Iterable[Mail]) -> Iterator[Assessment]:
        """For a stream of any length. Here a fault is raised."""
        for batch in in_batches(mails, lambda mail: len(mail.raw)):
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
        scan = Scan([parsed.reading.passages for parsed in batch])
        bags = scan.bags()
        self._snapshot.refresh()
        site = self._snapshot.layer(SITE)
        scores, weights, start = self._score(site, bags)
        assessments = []
        for parsed, score, category, span in zip(
            batch, scores.tolist(), self._categorise(bags), bags.spans(), strict=True
        ):
            mail, reading = parsed.mail, parsed.reading
            listed = self._lists.rule_for(mail, parsed.fields, reading.auth_results)
            is_reply = self._is_reply(parsed.fields)
            for_site = _View(site, score, weights[span], start)
            views: dict[Judgement, _View] = {}
            by_recipient = {}
            for address in mail.recipients or ("",):
                layer_name, settings = self._reader(address)
                view = self._personal_view(layer_name, site, bags, span) or for_site
                trained = policy.is_trained(view.layer.spam, view.layer.ham, settings)
                judgement = policy.judge(
                    view.score, trained, reading.has_gtube, category, settings, listed, is_reply
                )
                by_recipient[address], views[judgement] = judgement, view
            if len(views) > 1:
                view = views[judgement := policy.mildest(views)]
            evidence = Evidence(scan, view.layer, bags.keys[span], view.weights, view.start)
            assessments.append(Assessment(mail.id, judgement, by_recipient, parsed, evidence))
        return assessments

    def _personal_view(self, layer_name: str, site: Layer, bags: Bags, span: slice) -> _View | None:
        if not (own := self._personal.layer(layer_name)):
            return None
        layer = site + own
        scores, weights, start = self._score(layer, bags.only(span))
        return _View(layer, float(scores[0]), weights, start)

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


def _reader(config: Config, address: str) -> tuple[str, FilterSettings]:
    """The name of a recipient's own layer, and their settings."""
    person = config.people.person(address)
    return layer_of(person), policy.settings_for(person, config)


def _no_categories(bags: Bags) -> list[str]:
    return [""] * len(bags)
