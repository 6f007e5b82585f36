"""Makes parts of the product fail. `python -m tests.filter.faults.planted` is `mailguard` with them in place.

A fault happens while its name is a line of the file $PLANTED_FAULTS, or where a message has its marker.
"""

import functools
import os
import pkgutil
from pathlib import Path

from mailguard.filter.checks import LOCAL_CHECKS
from mailguard.filter.checks.network import NETWORK_CHECKS
from mailguard.filter.rules import facts
from mailguard.message.evidence import CONTENT_CHECKS
from tests.message.attachments.test_faults import READERS

STEPS = {
    "parsing": "message.parsed.content_of",
    "links": "message.html.page_links.links_in_page",
    "files": "message.attachments.opened.Files.open",
    "passages": "message.features.passages.header_passages",
    "tokens": "message.features.tokens.Scan.__init__",
    "digest": "message.parsed.digest",
    "reports": "message.user_reports.parts_of",
    "snapshot": "store.snapshot.Snapshot.refresh",
    "scorer": "filter.model.Model.site_opinions",
    "personal lessons": "filter.model.Model.personal_opinion",
    "categories": "filter.model.Model.categories",
    "rules": "filter.rules.rulebook.Rulebook.search",
}


def _place(path):
    owner, _, attribute = f"mailguard.{path}".rpartition(".")
    return pkgutil.resolve_name(owner), attribute


PLACES = {
    **{name: _place(path) for name, path in STEPS.items()},
    **{path: _place(path) for path in READERS},
    **{f"{name} check": (CONTENT_CHECKS, name) for name in CONTENT_CHECKS},
    **{f"fact {topic}": (facts._READERS, topic) for topic in facts._READERS},
    **{f"{kind.name} {method}": (kind, method) for kind in LOCAL_CHECKS for method in ("__init__", "run")},
    **{
        f"{kind.name} {method}": (kind, method)
        for kind in NETWORK_CHECKS
        for method in ("__init__", "is_due", "run")
    },
}


def marker(name):
    return f"breaks{name}here"


def _failing(name, sound):
    @functools.wraps(sound)
    def call(*arguments, **options):
        is_marked = name in STEPS and marker(name) in repr(arguments)
        if is_marked or name in Path(os.environ["PLANTED_FAULTS"]).read_text().splitlines():
            raise RuntimeError(f"planted in {name}.")
        return sound(*arguments, **options)

    return call


def plant(set_attribute=setattr, set_item=dict.__setitem__):
    for name, (owner, key) in PLACES.items():
        if isinstance(owner, dict):
            set_item(owner, key, _failing(name, owner[key]))
        else:
            set_attribute(owner, key, _failing(name, getattr(owner, key)))


if __name__ == "__main__":
    from mailguard.__main__ import main

    plant()
    main()
