"""The store behind a real PgBouncer."""

import threading

import psycopg
import pytest

from mailguard.cli.doctor.examination import examine
from mailguard.store.db import postgres_link
from mailguard.store.db.database import PoolFullError
from mailguard.store.store import open_store
from tests.support.pgbouncer import pooled_url
from tests.support.site import Site


@pytest.fixture
def site(postgres, tmp_path):
    """Its pool has one connection."""
    with pooled_url(postgres, default_pool_size=1) as url:
        site = Site(tmp_path, url)
        site.pooled_url = url
        with open_store(site.config, create=True):
            pass
        yield site


def store_finding(site):
    return next(one for one in examine(lambda: site.config, None) if one.topic == "store")


def test_turn_in_a_full_pool_is_waited_for(site):
    with psycopg.connect(site.pooled_url, autocommit=True) as holder:
        holder.execute("SELECT 1")
        threading.Timer(postgres_link._SILENCE_SECONDS + 1, holder.close).start()
        with open_store(site.config) as store:
            assert holder.closed and store.database.query("SELECT 7") == [(7,)]


def test_pool_that_stays_full_is_named(site, monkeypatch):
    with open_store(site.config):
        monkeypatch.setattr(postgres_link, "_QUEUE_SECONDS", 0.3)
        with pytest.raises(PoolFullError, match="pool is full"), open_store(site.config):
            pass
        assert "raise the pool's size" in store_finding(site).remedy


def test_slow_answer_is_waited_for_though_the_pool_has_no_room_to_ask_about_it(site, monkeypatch):
    with open_store(site.config) as store:
        monkeypatch.setattr(postgres_link, "_SILENCE_SECONDS", 0.2)
        monkeypatch.setattr(postgres_link.WatchedConnection, "_queue_seconds", 0.2)
        assert store.database.query("SELECT 7 FROM pg_sleep(1.5)") == [(7,)]


def test_server_that_freezes_behind_the_pooler_is_given_up(site, postgres, monkeypatch):
    with open_store(site.config) as store:
        monkeypatch.setattr(postgres_link, "_SILENCE_SECONDS", 0.2)
        monkeypatch.setattr(postgres_link.WatchedConnection, "_queue_seconds", 0.2)
        monkeypatch.setattr(postgres_link, "_UNCONFIRMED_SECONDS", 1)
        with postgres.frozen(), pytest.raises(PoolFullError, match="server is silent"):
            store.database.query("SELECT 7")


@pytest.mark.parametrize("round_robin", [0, 1])
@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
def test_doctor_accepts_only_session_mode(postgres, tmp_path, mode, round_robin):
    with pooled_url(postgres, pool_mode=mode, server_round_robin=round_robin, min_pool_size=3) as url:
        remedy = store_finding(Site(tmp_path, url)).remedy
    assert remedy == "" if mode == "session" else "pool_mode to session" in remedy
