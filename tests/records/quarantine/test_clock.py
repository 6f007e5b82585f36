import time

import pytest

from mailguard.core.clock import WatchedClock
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.retention import expire_history
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from tests.support.held import hold
from tests.support.mail import message
from tests.support.site import Site

DAY = 86400
LIMIT = 0.02
"""In days, so that it passes in few ticks."""


class Host:
    def __init__(self, folder):
        self.site, self.now = Site(folder), 1_800_000_000.0
        self.restart()

    def restart(self):
        self.clock = WatchedClock(self.site.state, 1)
        self.clock.tick()

    def run(self, seconds):
        for _ in range(int(seconds / 20)):
            self.now += 20
            self.clock.tick()

    def take(self):
        hold(self.site.state, "ann@example.test")
        self.site.record(message())

    def kept(self):
        config, horizon = self.site.config, self.clock.horizon(LIMIT)
        Quarantine(config).expire(horizon)
        expire_history(config, horizon)
        with open_history(config) as history:
            return len(Quarantine(config).ids(HeldQuery())), history.count(Query())


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = Host(tmp_path)
    monkeypatch.setattr(time, "time", lambda: host.now)
    (host.site.state / "clock.json").unlink()
    host.restart()
    return host


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("error", [40 * DAY, -40 * DAY, LIMIT * DAY * 0.9, -LIMIT * DAY * 0.9])
def test_mail_is_kept_its_full_time_whatever_the_clock_said(host, error, restarts):
    host.take()
    for jump in (error, -error):
        host.now += jump
        if restarts:
            host.restart()
        host.run(40)
        host.take()
        host.kept()
    host.run(LIMIT * DAY * 0.9)
    assert host.kept() == (3, 3)
    host.run(LIMIT * DAY * 1.3)
    # What was stamped far ahead waits for its date.
    assert host.kept() == ((1, 1) if error > DAY else (0, 0))


def test_restarts_do_not_put_off_expiry(host):
    host.take()
    for _ in range(5):
        assert host.kept() == (1, 1)
        host.run(LIMIT * DAY * 0.22)
        host.now += 100
        host.restart()
    host.run(400)
    assert host.kept() == (0, 0)
