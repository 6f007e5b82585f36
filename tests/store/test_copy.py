import time

import pytest

from mailguard.cli.doctor.state import check_store
from mailguard.core.clock import Horizon
from mailguard.delivery.mailings import Round, open_mailings
from mailguard.learning.training.autolearn.ledger import Quota, open_ledger
from mailguard.records.history.database import Query, open_history
from mailguard.store.db.copying import copy_tables, tables_of
from mailguard.store.db.database import StoreError
from mailguard.store.follower import catch_up
from mailguard.store.schema import MIGRATIONS
from mailguard.store.store import open_store
from mailguard.store.throttle.table import SUSPENDED, open_throttle
from tests.support.command import mailguard
from tests.support.mail import message, sample
from tests.support.site import Site

USER = "zoë@example.test"


def record(site, *subjects):
    site.record(*[message(subject=subject) for subject in subjects], host="mx1", recipients=(USER,))


def everything(site):
    catch_up(site.config)
    with open_history(site.config) as history:
        entries = [(entry, history.text(entry.id)) for entry in history.search(Query())]
    return site.counts(), site.scores(), site.scores(USER), entries


def copy(site, to, *options, **details):
    return mailguard("store", "copy", "--to", to, *options, "--config", site.file, **details)


def test_a_site_moves_there_and_back(postgres, tmp_path):
    first, url = Site(tmp_path / "first").trained(), postgres.new_url()
    first.teach(("ham", sample("spam", 900)), user=USER)
    record(first, "Grüße", "100% ?\\")
    before = everything(first)
    assert b"set store.url" in copy(first, "postgresql", succeed=False).stderr

    assert "store copy" in list(check_store(Site(tmp_path / "first", url).config))[-1].remedy
    assert b"81 lessons and 2 history entries" in copy(Site(tmp_path / "first", url), "postgresql").stdout
    second = Site(tmp_path / "second", url)
    assert everything(second) == before

    second.teach(("spam", message()))
    record(second, "later")
    after, first = everything(second), Site(tmp_path / "first", url)
    assert b"--replace" in copy(first, "sqlite", succeed=False).stderr
    assert everything(Site(tmp_path / "first")) == before
    copy(Site(tmp_path / "first", url), "sqlite", "--replace")
    assert everything(Site(tmp_path / "first")) == after


def test_suspensions_digests_and_caps_move_too(postgres, tmp_path):
    def standing(site):
        with open_throttle(site.config) as table, table.reading():
            suspended = set(table.totals(SUSPENDED))
        with open_mailings(site.config) as mailings, mailings.turn("digest", USER, Round(0, 9)) as is_due:
            pass
        with open_ledger(site.config) as ledger:
            return suspended, is_due, [ledger.left(quota) for quota in quotas]

    logins, quotas = ["ann", "Bob", "a-z", USER], [Quota(name, 5) for name in "abc"]
    first, url = Site(tmp_path / "first").trained(3), postgres.new_url()
    with open_throttle(first.config) as table, table.writing():
        table.add(SUSPENDED, logins)
    with open_ledger(first.config) as ledger:
        ledger.use(quotas * 2)
    assert standing(first) == (set(logins), True, [3, 3, 3])
    copy(shared := Site(tmp_path / "first", url), "postgresql")
    assert standing(shared) == (set(logins), False, [3, 3, 3])

    with open_throttle(shared.config) as table, table.writing():
        table.remove(SUSPENDED, logins)
    assert b"throttle" in copy(shared, "sqlite", succeed=False).stderr
    copy(shared, "sqlite", "--replace")
    assert standing(Site(tmp_path / "first")) == (set(), False, [3, 3, 3])


def test_a_copy_that_comes_out_different_is_refused(tmp_path, new_site, monkeypatch):
    source, target = Site(tmp_path / "source").trained(3), new_site(tmp_path / "target")
    with open_store(source.config) as old, open_store(target.config, create=True) as new:
        insert = new.database.insert
        monkeypatch.setattr(new.database, "insert", lambda table, names, rows: insert(table, names, rows[:5]))
        with pytest.raises(StoreError, match="copy of lessons differs"), new.database.writing():
            copy_tables(old.database, new.database, tables_of(MIGRATIONS))
    assert target.counts() == (0, 0, {})


def test_the_history_is_searched_and_expired_alike(tmp_path, new_site):
    site = new_site(tmp_path)
    record(site, "Grüße", "100% ?\\", "1000")
    with open_history(site.config) as history:
        for text, subjects in (("GRÜSSE", ["Grüße"]), ("100% ?\\", ["100% ?\\"])):
            assert [entry.subject for entry in history.search(Query(text))] == subjects
        newest, *older = history.search(Query(undecided=True))
        assert history.search(Query(before=newest.id)) == older != []
        history.expire(Horizon(time.time() + 1), 10**9)
        assert history.count(Query()) == 0
