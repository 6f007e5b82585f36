import time

from mailguard.store import health
from mailguard.store.follower import store_health
from tests.support.site import Site


def test_the_file_is_rewritten_for_news_and_not_for_every_look(tmp_path):
    site = Site(tmp_path)
    assert store_health(site.config) == (False, "the store has not been checked yet", 0)
    status = health.StatusFile(site.state)
    status.update("")
    first = store_health(site.config)
    status.update("")
    assert first.reachable and store_health(site.config) == first
    status.update("gone")
    assert store_health(site.config)[:2] == (False, "gone")


def test_a_follower_that_hangs_or_stops_is_noticed(tmp_path, monkeypatch):
    site, now = Site(tmp_path), time.time()

    def health_after(seconds):
        monkeypatch.setattr(time, "time", lambda: now + seconds)
        return store_health(site.config)

    health_after(0)
    status = health.StatusFile(site.state)
    status.update("")
    assert health_after(30).reachable
    assert "stopped or hangs" in health_after(61).error
    status.update("")
    status.sign_off()
    assert health_after(62).reachable
    assert not health_after(66).reachable
