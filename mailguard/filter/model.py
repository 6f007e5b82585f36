"""Scores words against the snapshot, for the site, and for tenants and people with lessons of their own."""

from collections.abc import Callable, Sequence

from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.message.features.tokens import Bags
from mailguard.scoring.choice import judge_for
from mailguard.scoring.opinion import Opinion
from mailguard.store.lessons import CATEGORY_PREFIX, SITE, agreed_in, layer_of
from mailguard.store.personal import PersonalLayers
from mailguard.store.snapshot import Manifest, Snapshot


class Model:
    def __init__(self, snapshot: Snapshot, config: Config) -> None:
        self._snapshot, self._judge = snapshot, judge_for(config.filter)
        self._personal = PersonalLayers(snapshot, config.people, config.store.agreement)
        self._sorter: tuple[Manifest | None, Callable[[Bags], list[str]] | None] = None, None

    def has_lessons(self, tenant: str) -> bool:
        layers = self._snapshot.manifest.layers
        return bool(tenant) and (layer_of(owner_of(tenant)) in layers or agreed_in(tenant) in layers)

    def site_opinions(self, bags: Bags, signals: Sequence[Sequence[str]], tenant: str = "") -> list[Opinion]:
        """By the site's lessons, with the tenant's."""
        return self._judge(self._personal.common(tenant), bags, signals)

    def personal_opinion(
        self, layer_name: str, of_site: Opinion, bags: Bags, span: slice, signals: Sequence[str]
    ) -> Opinion:
        """`of_site` is from `site_opinions`, for that person's tenant."""
        if not (own := self._personal.layer(layer_name)):
            return of_site
        return self._judge(of_site.layer + own, bags.only(span), [signals])[0]

    def categories(self, bags: Bags, opinions: list[Opinion]) -> list[str]:
        """The starter's, until the site teaches categories of its own."""
        manifest = self._snapshot.manifest
        if self._sorter[0] is not manifest:
            sort = None
            if names := sorted(name for name in manifest.layers if name.startswith(CATEGORY_PREFIX)):
                from mailguard.scoring.categories import Sorter

                layers = {name.removeprefix(CATEGORY_PREFIX): self._snapshot.layer(name) for name in names}
                sort = Sorter(self._snapshot.layer(SITE), layers).sort
            self._sorter = manifest, sort
        sort_by_lessons = self._sorter[1]
        return sort_by_lessons(bags) if sort_by_lessons else [opinion.category for opinion in opinions]
