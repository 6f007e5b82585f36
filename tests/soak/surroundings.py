"""A resolver and a clock that can be told to go wrong."""

import contextlib
from pathlib import Path

import pytest

from tests.support.dns import ScriptedServer

DNS_MANNERS = {
    "is silent": lambda query: [],
    "fails": lambda query: [query[:2] + b"\x81\x82" + query[4:]],
    "refuses": lambda query: [query[:2] + b"\x81\x85" + query[4:]],
    "babbles": lambda query: [query[:2] + b"\x81\x80" + b"\xff" * 40],
}

# libfaketime 0.9.10 gives EINVAL for the call behind `time.sleep` when the monotonic clock is left true.
UNDER_FAKETIME = (
    "import runpy, threading, time; time.sleep = threading.Event().wait; "
    "runpy.run_module('mailguard', run_name='__main__')"
)


class Resolver(ScriptedServer):
    """While `manner` is None, it says that no name exists."""

    def __init__(self, ledger):
        super().__init__(self._answer)
        self.manner, self._ledger = None, ledger

    def _answer(self, query):
        self._received.clear()
        if manner := self.manner:
            self._ledger.note("look-ups failed")
            return DNS_MANNERS[manner](query)
        self._ledger.note("look-ups answered")
        return [query[:2] + b"\x81\x83" + query[4:]]


class Clock:
    """The time of day of the processes that are given `environment`. Their monotonic clock stays true."""

    def __init__(self, folder):
        if not (library := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)):
            pytest.skip("libfaketime is not installed")
        self._file = folder / "clock-offset"
        self._set(0)
        self.environment = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def _set(self, seconds):
        (draft := self._file.with_suffix(".new")).write_text(f"{seconds:+}\n")
        draft.replace(self._file)

    @contextlib.contextmanager
    def wrong_by(self, seconds):
        self._set(seconds)
        try:
            yield
        finally:
            self._set(0)
