import contextlib
import shutil

import numpy as np
import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.scoring.table import WordTable
from mailguard.store import words
from mailguard.store.db.database import StoreError
from mailguard.store.follower import catch_up
from mailguard.store.snapshot import read_manifest
from mailguard.store.table_files import MappedTable, write_table
from tests.support.command import mailguard
from tests.support.mail import message, sample
from tests.support.stores import only_sqlite


@pytest.fixture
def site(tmp_path, new_site):
    return new_site(tmp_path).trained(200)


def files(site):
    return list(read_manifest(site.state / "snapshot").layers[""].files)


def rebuilt_scores(site):
    shutil.rmtree(site.state / "snapshot")
    catch_up(site.config)
    return site.configure().scores()


def test_one_lesson_leaves_the_large_file_alone(site):
    [base] = files(site)
    site.teach(("spam", message("short")))
    assert files(site)[0] == base
    assert len(files(site)) == 2
    assert site.scores() == rebuilt_scores(site)


def test_many_small_changes_merge_and_stay_exact(site, monkeypatch):
    monkeypatch.setattr(words, "_MAX_CHAIN", 4)
    [base] = files(site)
    for number in range(300, 312):
        site.teach(("ham", sample("spam", number)))
    site.forget(sample("spam", 303))
    assert files(site)[0] != base
    assert len(list((site.state / "snapshot").glob("*.words"))) <= 2
    assert site.counts()[:2] == (200, 211)
    assert site.scores() == rebuilt_scores(site)


@only_sqlite
def test_a_store_swapped_for_another_is_noticed(site, tmp_path, new_site):
    other = new_site(tmp_path / "other").trained(30)
    shutil.copy(other.state / "store.sqlite", site.state)
    catch_up(site.config)
    assert site.scores() == other.scores()


@pytest.mark.parametrize("pattern", ["*.words", "manifest.json"])
def test_a_damaged_snapshot_passes_mail_marked_and_is_then_mended(site, pattern):
    before = site.scores()
    [file] = (site.state / "snapshot").glob(pattern)
    file.unlink()
    file.write_bytes(b"rubbish")
    decision = Engine(site.config).judge(Mail(Envelope(), sample("spam", 999))).overall
    assert (decision.verdict, decision.action, decision.rule) == ("unsure", "deliver", "scoring-error")
    catch_up(site.config)
    assert site.configure().scores() == before


@pytest.mark.parametrize("content", [None, b"rubbish" * 1000])
@only_sqlite
def test_without_its_store_the_last_snapshot_still_scores(site, content):
    (site.state / "store.sqlite").unlink()
    if content:
        (site.state / "store.sqlite").write_bytes(content)
    done = mailguard("check", "--config", site.file, "-", stdin=sample("spam", 999))
    assert done.stdout.startswith(b"spam")
    assert b"store.sqlite" in done.stderr and b"last snapshot" in done.stderr


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_table_that_has_been_replaced_serves_only_if_it_was_sound(tmp_path, is_damaged):
    keys, counts = np.array([7], np.uint64), np.ones((1, 5), np.int32)
    size = write_table(path := tmp_path / "table.words", WordTable.of((keys, counts)))
    table = MappedTable(path)
    if is_damaged:
        with path.open("r+b") as file:
            file.seek(size - 4)
            file.write(b"\x09")
    path.unlink()
    with pytest.raises(StoreError, match="damaged") if is_damaged else contextlib.nullcontext():
        assert table.lookup(keys).tolist() == counts.tolist()
