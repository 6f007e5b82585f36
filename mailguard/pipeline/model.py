"""Scores words against the snapshot on disk, for the site and for people with lessons of their own."""

from collections.abc import Callable
from typing import NamedTuple

from mailguard.config import Config
from mailguard.features.tokens import Bags
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats
from mailguard.store.lessons import CATEGORY_PREFIX, SITE
from mailguard.store.personal import PersonalLayers
from mailguard.store.snapshot import Manifest, Snapshot


class View(NamedTuple):
    """One message as one layer sees it."""

    layer: Layer
    score: float
    weights: Floats
    start: float


class Model:
    def __init__(self, snapshot: Snapshot, config: Config) -> None:
        self._snapshot, self._score = snapshot, scorer_for(config.filter)
        self._personal = PersonalLayers(snapshot, config.people, config.store.agreement)
        self._sorter: tuple[Manifest | None, Callable[[Bags], list[str]]] = None, _no_categories

    def site_views(self, bags: Bags) -> list[View]:
        site = self._personal.site()
        scores, weights, start = self._score(site, bags)
        return [
            View(site, score, weights[span], start)
            for score, span in zip(scores.tolist(), bags.spans(), strict=True)
        ]

    def personal_view(self, layer_name: str, for_site: View, bags: Bags, span: slice) -> View:
        if not (own := self._personal.layer(layer_name)):
            return for_site
        layer = for_site.layer + own
        scores, weights, start = self._score(layer, bags.only(span))
        return View(layer, float(scores[0]), weights, start)

    def categories(self, bags: Bags) -> list[str]:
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
