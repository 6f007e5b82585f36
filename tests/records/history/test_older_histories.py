"""A history that a release wrote shows the same after each way of copying it."""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.cli.common.store_copy import copy_site
from mailguard.records.history.database import Query, open_history
from tests.support.site import Site


def shown(site):
    with open_history(site.config) as history:
        entries = history.search(Query())
        assert all(history.text(entry.id)[1] for entry in entries)
        return {entry.id: [found.sentence for found in entry.checks] for entry in entries}


def test_the_sentences_of_version_5_survive_a_backup_a_restore_and_a_copy(new_site, tmp_path):
    with tarfile.open(Path(__file__).parent / "version-5.tar.xz") as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(tmp_path / "old/state")
    with contextlib.closing(sqlite3.connect(tmp_path / "old/state/history.sqlite")) as database:
        rows = database.execute("SELECT id, checks FROM verdicts").fetchall()
    written = {name: [found["sentence"] for found in json.loads(checks or "[]")] for name, checks in rows}
    assert any(written.values())
    back_up(Site(tmp_path / "old").trained(1).config, backup := tmp_path / "backup")
    restore((new := new_site(tmp_path / "new")).config, backup, False)
    assert shown(new) == written
    if new.url:
        copy_site(new.config, to_postgres=False, may_discard=True)
        assert shown(Site(tmp_path / "new")) == written
