"""The one way to score a message."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from mailguard import policy
from mailguard.config import Config
from mailguard.errors import MailguardError
from mailguard.mail import Decision, Mail
from mailguard.message.fields import Field
from mailguard.message.mime import take_apart
from mailguard.message.reading import Reading, read_content
from mailguard.message.tokens import Bags, Scan, in_batches
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.evidence import Evidence
from mailguard.store.lessons import CATEGORY_PREFIX, SITE
from mailguard.store.snapshot import Manifest, Snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Parsed:
    id: str
    fields: list[Field]
    reading: Reading


@dataclass(frozen=True, slots=True)
class Assessment(Decision):
    """A decision with what it rests on. Those parts are missing after a fault."""

    parsed: Parsed | None = None
    evidence: Evidence | None = None


class Engine:
    """Scores from the snapshot on disk, which it follows by itself. It never opens the store."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._snapshot = Snapshot(config.state_dir)
        self._score = scorer_for(config.filter)
        self._sorter: tuple[Manifest | None, Callable[[Bags], list[str]]] = None, _no_categories

    def judge(self, mail: Mail) -> Assessment:
        """Never raises: a fault gives an `unsure` verdict. May be called from several threads."""
        try:
            return self._assess([self._parse(mail)])[0]
        except Exception as error:
            expected = isinstance(error, MailguardError | OSError)
            log.error("id=%s could not be scored: %r", mail.id, error, exc_info=not expected)
            return Assessment(mail.id, policy.FAULT)

    def judge_all(self, mails: Iterable[Mail]) -> Iterator[Assessment]:
        """The same verdicts for a stream of mail, at less cost. Here a fault is raised."""
        for batch in in_batches(map(self._parse, mails), lambda parsed: parsed.reading.passages):
            yield from self._assess(batch)

    def lessons_needed(self) -> tuple[int, int]:
        """How many more spam and ham messages must be learned before mail is judged."""
        try:
            self._snapshot.refresh()
        except (MailguardError, OSError) as error:
            log.error("%s", error)
        site, least = self._snapshot.manifest.layers.get(SITE), self.config.filter.min_lessons
        return (max(least - site.spam, 0), max(least - site.ham, 0)) if site else (least, least)

    def _parse(self, mail: Mail) -> Parsed:
        content = take_apart(mail.raw)
        return Parsed(mail.id, content.fields, read_content(content, self.config.filter.subject_tag))

    def _assess(self, batch: list[Parsed]) -> list[Assessment]:
        settings = self.config.filter
        scan = Scan([parsed.reading.passages for parsed in batch])
        bags = scan.bags()
        self._snapshot.refresh()
        site = self._snapshot.layer(SITE)
        scores, weights, start = self._score(site, bags)
        trained = policy.is_trained(site.spam, site.ham, settings)
        results = zip(batch, scores.tolist(), self._categorise(bags), bags.spans(), strict=True)
        return [
            Assessment(
                parsed.id,
                policy.judge(score, trained, parsed.reading.has_gtube, category, settings),
                parsed=parsed,
                evidence=Evidence(scan, site, bags.keys[span], weights[span], start),
            )
            for parsed, score, category, span in results
        ]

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
