"""What both kinds of database promise."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailguard.core.errors import MailguardError
from mailguard.store import words
from mailguard.store.db.database import NoStoreError, StoreError
from mailguard.store.db.opening import open_database
from mailguard.store.follower import catch_up
from mailguard.store.publish import publish
from mailguard.store.snapshot import read_manifest
from mailguard.store.store import open_store
from tests.support.mail import message, sample
from tests.support.site import Site


@pytest.fixture
def site(tmp_path, new_site):
    return new_site(tmp_path / "site")


def stamp(site):
    with open_store(site.config) as store:
        return store.stamp


def test_reading_creates_no_store(site):
    for _ in range(2):
        with pytest.raises(NoStoreError), open_store(site.config):
            pass


def test_a_failed_transaction_leaves_nothing_and_the_next_works(site):
    with open_store(site.trained(3).config) as store:
        with pytest.raises(StoreError, match="absent"), store.changing():
            store.database.query("DELETE FROM lessons")
            store.database.query("SELECT * FROM absent")
        assert len(store.lessons.ids("", "spam")) == 3


def test_a_reader_keeps_its_view_while_another_writes(site):
    with open_store(site.trained(3).config) as store:
        with store.database.reading():
            before = store.words.layers()
            site.teach(("spam", message()))
            assert store.words.layers() == before
        assert store.words.layer("").spam == 4


def test_each_database_has_its_own_tables_version_and_lock(site):
    other = contextlib.closing(open_database(site.trained(1).config, "other", create=True))
    with other as database, database.writing():
        assert database.schema_version() == 0
        database.query("CREATE TABLE lessons (name TEXT)")
        assert site.teach(("spam", message())).new == 1


def test_a_newer_format_is_refused(site):
    with open_store(site.trained(1).config) as store, store.database.writing():
        store.database.set_schema_version(99)
    with pytest.raises(MailguardError, match="newer mailguard"):
        site.teach(("spam", message()))


def test_first_users_at_once_lose_nothing_and_count_a_message_once(site):
    start = threading.Barrier(4)

    def teach(number):
        start.wait()
        return sum(site.teach(("spam", sample("spam", n))).new for n in (99, *range(number, 20, 4)))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(teach, range(4))) == 21
    assert site.counts()[:2] == (21, 0)


def test_a_repeat_and_a_needless_refit_leave_the_stamp_alone(site):
    site.trained().teach(("spam", message()), user="a@example.test")
    before = stamp(site)
    site.refit()
    assert (fitted := stamp(site)) != before
    site.refit()
    site.teach(("spam", sample("spam", 1)))
    site.forget(sample("spam", 999))
    assert stamp(site) == fitted


def test_lessons_never_make_a_reader_fetch_the_whole_model(site, tmp_path, monkeypatch):
    monkeypatch.setattr(words, "_MAX_CHAIN", 8)
    reader = Site(tmp_path / "reader")
    with open_store(site.trained().config) as store:
        publish(store, reader.state)
        [(first_link,)] = store.database.query("SELECT id FROM words")
        read_after, blocks = [], words.Words._blocks
        with monkeypatch.context() as patch:
            patch.setattr(
                words.Words, "_blocks", lambda *given: read_after.append(given[2]) or blocks(*given)
            )
            for number in range(30):
                site.teach(("spam", sample("ham", 100 + number)))
                if number % 3 == 2:
                    publish(store, reader.state)
        assert min(read_after) >= first_link
        assert store.database.query("SELECT count(*) FROM words")[0][0] <= 9
    assert site.counts()[:2] == (70, 40)
    assert reader.scores() == site.scores()


def test_a_reader_that_is_far_behind_still_catches_up(site, tmp_path, monkeypatch):
    monkeypatch.setattr(words, "_MAX_CHAIN", 4)
    site.trained().teach(("spam", message()))
    reader = Site(tmp_path / "reader")
    with open_store(site.config) as store:
        publish(store, reader.state)
        for number in range(10):
            site.teach(("spam", sample("ham", 100 + number)))
        publish(store, reader.state)
    catch_up(site.config)
    assert read_manifest(reader.state / "snapshot").stamp == stamp(site)
    assert reader.scores() == site.scores()
