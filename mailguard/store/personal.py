"""A person's own lessons, under whichever of their addresses they were taught.

An alias leaves lessons where they are, so that one that was a slip can be taken back with nothing lost.
"""

from collections import defaultdict

from mailguard.config.people import PeopleSettings
from mailguard.scoring.layer import Layer
from mailguard.store.lessons import USER_PREFIX, layer_of
from mailguard.store.snapshot import Manifest, Snapshot

# Each costs a look-up for every message and holds files open, and a catch-all can gather thousands.
MAX_LAYERS_SCORED = 20


class PersonalLayers:
    """As of the snapshot's last refresh. A person is named by their main layer: `layer_of(person)`."""

    def __init__(self, snapshot: Snapshot, people: PeopleSettings) -> None:
        self._snapshot, self._people = snapshot, people
        self._index: tuple[Manifest | None, dict[str, list[str]]] = None, {}
        self._main_layers: dict[str, str] = {}

    def layer(self, main: str) -> Layer | None:
        """All that they have taught, to be added to the site's layer. None if that is nothing."""
        names = [main] if main.startswith(USER_PREFIX) and main in self._snapshot.manifest.layers else []
        names += self.others(main)
        return sum(map(self._snapshot.layer, names[:MAX_LAYERS_SCORED]), Layer()) if names else None

    def others(self, main: str) -> list[str]:
        """The layers of addresses that have come to be theirs, the largest first."""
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
