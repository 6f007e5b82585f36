"""The housekeeper's job of recalling the campaigns that enough people have reported."""

import threading
import time

from mailguard.config import Config
from mailguard.core.troubles import repeat
from mailguard.services.actor import housekeeper
from mailguard.services.recall import recall_reported

_PAUSE_SECONDS, _RETRY_SECONDS = 5, 60
_REVIEW_SECONDS, _REVIEWED_SECONDS = 300, 86400
"""So often, the last day's campaigns are looked at again, for copies that were late or could not be moved."""


def recall_campaigns(config: Config, stop: threading.Event) -> None:
    # While mailguard only observes, it changes nothing by itself.
    if not config.recall.automatic or config.filter.observes:
        return
    looked_at = reviewed_at = 0.0

    def look() -> None:
        """Only a report in the time asked for has the history read."""
        nonlocal looked_at, reviewed_at
        now = time.time()
        is_review = abs(now - reviewed_at) > _REVIEW_SECONDS
        since = now - _REVIEWED_SECONDS if is_review else looked_at - _PAUSE_SECONDS
        recall_reported(housekeeper(config), since, stop.is_set)
        looked_at, reviewed_at = now, now if is_review else reviewed_at

    repeat({"reported campaigns cannot be recalled: %s": look}, stop, _PAUSE_SECONDS, _RETRY_SECONDS)
