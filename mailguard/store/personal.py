"""The layers that score somebody's mail: the site's, their tenant's, and their own under any address.

An alias leaves lessons where they are, so that one that was a slip can be taken back with nothing lost.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mailguard.config.people import PeopleSettings
from mailguard.config.tenants import owner_of
from mailguard.message.features.tokens import Keys
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import CORRECTION, Block, Counts, Table
from mailguard.store.lessons import AGREED, SHARE_PREFIX, SITE, USER_PREFIX, agreed_in, layer_of
from mailguard.store.snapshot import LayerFiles, Manifest, Snapshot

if TYPE_CHECKING:
    from mailguard.store.words import LayerRow

# Each costs a look-up for every message and holds files open, and a catch-all can gather thousands.
MAX_LAYERS_SCORED = 20


def site_lessons(layers: Mapping[str, "LayerRow | LayerFiles"], agreement: bool) -> tuple[int, int]:
    """How many spam and ham lessons count for everybody."""
    rows = [layers[name] for name in ((SITE, AGREED) if agreement else (SITE,)) if name in layers]
    return sum(row.spam for row in rows), sum(row.ham for row in rows)


class _Withdrawal(Table):
    """A person's share with its counts negated, for the words that the agreed layer has taken."""

    def __init__(self, share: Layer, agreed: Layer) -> None:
        self._share, self._agreed = share, agreed

    def __len__(self) -> int:
        return self._share.size

    def block(self) -> Block:
        keys, _ = self._share.words()
        return keys, self.lookup(keys)

    def lookup(self, keys: Keys) -> Counts:
        counts = -np.minimum(self._share.lookup(keys), self._agreed.lookup(keys))
        counts[:, CORRECTION] = 0
        return counts


class PersonalLayers:
    """As of the snapshot's last refresh. A person is named by their main layer: `layer_of(person)`."""

    def __init__(self, snapshot: Snapshot, people: PeopleSettings, agreement: bool = False) -> None:
        self._snapshot, self._people, self._agreement = snapshot, people, agreement
        self._site = Layer(), Layer(), Layer()
        self._tenants: tuple[Manifest | None, dict[str, Layer]] = None, {}
        self._index: tuple[Manifest | None, dict[str, list[str]]] = None, {}
        self._main_layers: dict[str, str] = {}

    def site(self) -> Layer:
        """The site's own lessons and the agreed ones. It is the same object for as long as they are."""
        own = self._snapshot.layer(SITE)
        if not (self._agreement and AGREED in self._snapshot.manifest.layers):
            return own
        agreed, cached = self._snapshot.layer(AGREED), self._site
        if cached[0] is not own or cached[1] is not agreed:
            self._site = cached = own, agreed, own + agreed
        return cached[2]

    def common(self, tenant: str) -> Layer:
        """What counts for all of a tenant's mail. It is `site()` itself if the tenant has learned nothing."""
        if not tenant:
            return self.site()
        manifest, cached = self._tenants
        if manifest is not self._snapshot.manifest or 2 * len(cached) > self._snapshot.most_open:
            self._tenants = _, cached = self._snapshot.manifest, {}
        if not (common := cached.get(tenant)):
            own = self.layer(layer_of(owner_of(tenant)))
            common = cached[tenant] = self.agreed(tenant) + own if own else self.agreed(tenant)
        return common

    def agreed(self, tenant: str) -> Layer:
        """`site()`, and what the tenant's users agree on."""
        if not (tenant and self._agreement and agreed_in(tenant) in self._snapshot.manifest.layers):
            return self.site()
        return self.site() + self._snapshot.layer(agreed_in(tenant))

    def without_share(self, name: str) -> Layer:
        """Added to `site()`, this takes out what came from that layer, which would else count twice."""
        if not (self._agreement and SHARE_PREFIX + name in self._snapshot.manifest.layers):
            return Layer()
        share, agreed = self._snapshot.layer(SHARE_PREFIX + name), self._snapshot.layer(AGREED)
        return Layer(-share.spam, -share.ham, (_Withdrawal(share, agreed),))

    def layer(self, main: str) -> Layer | None:
        """What is to be added to `common()` for a person. None if they have taught nothing."""
        names = [main] if main.startswith(USER_PREFIX) and main in self._snapshot.manifest.layers else []
        names += self.others(main)
        if not names:
            return None
        layers = (self._snapshot.layer(name) + self.without_share(name) for name in names[:MAX_LAYERS_SCORED])
        return sum(layers, Layer())

    def layers_of(self, main: str) -> list[str]:
        """The layer, and then the layers of the person's other addresses."""
        return [main, *self.others(main)]

    def others(self, main: str) -> list[str]:
        """The layers of a person's aliases, the largest first."""
        if not main.startswith(USER_PREFIX):
            return []
        manifest = self._snapshot.manifest
        if self._index[0] is not manifest:
            others = defaultdict(list)
            for name, _ in sorted(manifest.layers.items(), key=lambda item: -item[1].spam - item[1].ham):
                if name.startswith(USER_PREFIX) and (owner := self._main_layer(name)) != name:
                    others[owner].append(name)
            self._index = manifest, others
        return self._index[1].get(main, [])

    def _main_layer(self, name: str) -> str:
        if name not in self._main_layers:
            self._main_layers[name] = layer_of(self._people.person(name.removeprefix(USER_PREFIX)))
        return self._main_layers[name]
