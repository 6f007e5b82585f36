"""Says what is old enough to delete, although the clock may be wrong now or may have been wrong then."""

import contextlib
import threading
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from mailguard.core.statedir import make_private_dir, replace_durably

Span = tuple[float, float]
"""The first and last readings of a stretch in which the clock ran without a jump."""

_FILE_NAME = "clock.json"
_DAY = 86400
_JUMP_SECONDS = 30
_SAVE_SECONDS = 60
# Mail is stamped a little before the first reading of a span, and after the last one that was saved.
_MARGIN_SECONDS = 2 * _SAVE_SECONDS


class Horizon(NamedTuple):
    """The moments that are long enough ago: those before `before`, except in `recent_spans`."""

    before: float
    recent_spans: tuple[Span, ...] = ()

    def is_past(self, moment: float) -> bool:
        return moment < self.before and not any(start <= moment <= end for start, end in self.recent_spans)


class WatchedClock:
    """Only time that was seen to pass makes anything older, and a jump or an outage does not.

    `tick` must be called every second or so. Readings are kept for `days`, and across restarts.
    """

    def __init__(self, state_dir: Path, days: int | None = None) -> None:
        """Without `days` it only looks at what the process that watches the clock has saved."""
        self._path, self._days, self._lock = state_dir / _FILE_NAME, days, threading.Lock()
        self._spans: list[Span] = []
        self._saved_at = 0.0
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._spans = msgspec.json.decode(self._path.read_bytes(), type=list[Span])

    def tick(self) -> None:
        with self._lock:
            now = time.time()
            if runs_on := bool(self._spans) and abs(now - self._spans[-1][1]) <= _JUMP_SECONDS:
                self._spans[-1] = self._spans[-1][0], max(now, self._spans[-1][1])
            else:
                self._spans.append((now, now))
            if self._days is not None and (not runs_on or abs(now - self._saved_at) >= _SAVE_SECONDS):
                self._save(self._days)

    def horizon(self, days: float) -> Horizon:
        """The limit for expiry. No reading from the last `days` of watched time counts as old."""
        self.tick()
        with self._lock:
            recent, now = self._last(days * _DAY), self._spans[-1][1]
        before = min(recent[0][0], now - days * _DAY)
        recent_spans = [(start - _MARGIN_SECONDS, end + _MARGIN_SECONDS) for start, end in recent]
        return Horizon(before, tuple(span for span in recent_spans if span[0] < before))

    def extremes(self, seconds: float) -> Span:
        """The lowest and the highest that the clock read in the last `seconds` that were watched."""
        self.tick()
        with self._lock:
            starts, ends = zip(*self._last(seconds), strict=True)
        return min(starts), max(ends)

    def _last(self, seconds: float) -> list[Span]:
        """The spans that make up so much time. The clock is taken to have been steady before the first."""
        found = []
        for place, (start, end) in reversed(list(enumerate(self._spans))):
            if end - start >= seconds or place == 0:
                found.append((end - seconds, end))
                break
            found.append((start, end))
            seconds -= end - start
        return found[::-1]

    def _save(self, days: int) -> None:
        self._spans = self._spans[-len(self._last(days * _DAY)) :]
        self._saved_at = self._spans[-1][1]
        # A full disk must not stop the expiry that would make room.
        with contextlib.suppress(OSError):
            make_private_dir(self._path.parent)
            with replace_durably(self._path) as file:
                file.write(msgspec.json.encode(self._spans))
