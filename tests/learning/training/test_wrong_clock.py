import json
import time

import pytest

from mailguard.core.clock import WatchedClock
from mailguard.learning.training.autolearn.learner import AutoLearner
from mailguard.learning.training.autolearn.ledger import DAY, Quota, open_ledger
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.lessons import SENT
from mailguard.store.presumed import TRAP
from mailguard.store.sent import SentMessage
from tests.support.mail import sample
from tests.support.site import Site

NOW = time.time()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, people={"reply_days": 30}).trained(6)


@pytest.fixture
def set_clock(monkeypatch, site):
    """The daemon has run for 200 days, and sees each jump."""
    (site.state / "clock.json").write_text(json.dumps([[NOW - 200 * DAY, NOW]]))
    clock = WatchedClock(site.state, 200)

    def set_to(days, watched=True):
        monkeypatch.setattr(time, "time", lambda: NOW + days * DAY)
        if watched:
            clock.tick()

    return set_to


def write(site, name):
    with open_trainer(site.config) as trainer:
        trainer.note_sent([SentMessage(name.encode(), "ann@example.test")])
        note_correspondents(trainer, [("ann@example.test", f"{name}@example.org")])


@pytest.mark.parametrize("days", [40, -40])
def test_sent_mail_and_correspondents_expire_only_when_truly_old(site, set_clock, days):
    set_clock(-35, watched=False)
    write(site, "old")
    set_clock(0)
    write(site, "recent")
    set_clock(days)
    write(site, "meanwhile")
    site.refit()
    set_clock(0)
    site.refit()
    assert (site.counts(SENT)[1], site.counts()[:2]) == (4, (6, 6))


def test_presumed_lessons_expire_only_when_truly_old(site, set_clock):
    for days in (-100, -60):
        set_clock(days, watched=False)
        site.teach(("spam", sample("spam", -days)), teacher=TRAP, presumed=True)
    set_clock(40)
    with open_trainer(site.config) as trainer:
        AutoLearner(trainer)._withdraw()
    assert site.counts()[0] == 7


def test_a_daily_cap_is_neither_wiped_nor_used_up_by_a_clock_that_is_ahead(site, set_clock):
    quota = Quota("spam", 3)
    for days, left in ((0, 3), (40, 3), (0, 2)):
        set_clock(days)
        with open_ledger(site.config) as ledger:
            assert ledger.left(quota) == left
            ledger.use([quota])
