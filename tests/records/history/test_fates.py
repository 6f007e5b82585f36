import contextlib
import sqlite3
import tarfile
from pathlib import Path

import pytest

from mailguard.records.history.database import Query, open_history
from mailguard.records.history.schema import MIGRATIONS
from mailguard.store.db.database import bring_up_to_date
from mailguard.store.db.opening import open_database
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import send


def found(site, text="", **filters):
    with open_history(site.config) as history:
        return history.search(Query(text, **filters))


@pytest.mark.parametrize(
    "word",
    [
        "eva@müller.example",
        "<EVA@xn--mller-kva.example>",
        "müller.example",
        "eva+other@müller.example",
        "shop@example.org",
        "bob@bücher.example",
    ],
)
def test_an_address_is_found_in_any_of_its_forms(new_site, tmp_path, word):
    site = new_site(tmp_path, people={"aliases": {"shop@example.org": "eva@müller.example"}})
    raw = message().replace(b"sender@example.org", b"bob+news@xn--bcher-kva.example")
    [wanted] = site.record(raw, recipients=("Eva+list@xn--mller-kva.example",))
    site.record(message(), recipients=("eva@muller.example",))
    assert [entry.id for entry in found(site, word)] == [wanted]


def test_a_release_to_one_and_a_delete_for_another_are_both_told(tmp_path):
    site = Site(tmp_path / "site")
    config = {"filter": {"quarantine_above": 0.99}}
    with Sink() as sink:
        with Daemon(tmp_path, relay=sink.port, config=config, state_dir=site.state) as daemon:
            send(daemon.port, message(GTUBE), recipients=["ann@x.test", "gone@x.test"])
        [entry] = found(site)
        sink.script["RCPT"] = lambda line: b"550 5.1.1 No such user" if b"gone" in line else None
        where = "--config", site.file
        mailguard(
            "quarantine", "release", entry.id, *where, "--relay", f"127.0.0.1:{sink.port}", succeed=False
        )
    mailguard("quarantine", "delete", entry.id, *where)
    [entry] = json_lines("history", "--status", "released", *where)
    assert [(fate["recipient"], fate["status"]) for fate in entry["fates"]] == [
        ("ann@x.test", "released"),
        ("gone@x.test", "deleted"),
    ]
    assert [check["outcome"] for check in entry["checks"]] == ["found", "odd-message-id"]


def test_a_version_1_history_keeps_every_value_and_gains_fates(new_site, tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "store/version-1.tar.xz") as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(tmp_path / "old")
    site, tables = new_site(tmp_path / "site"), {}
    with (
        contextlib.closing(sqlite3.connect(tmp_path / "old/history.sqlite")) as old,
        contextlib.closing(open_database(site.config, "history", True)) as new,
    ):
        bring_up_to_date(new, MIGRATIONS[:1], True)
        for table in ("verdicts", "verdict_texts"):
            rows = old.execute(f"SELECT * FROM {table} ORDER BY id")
            tables[table] = ", ".join(column[0] for column in rows.description), rows.fetchall()
            with new.writing():
                new.insert(table, *tables[table])
    entries = found(site)
    assert [[(fate.recipient, fate.status) for fate in entry.fates] for entry in entries] == [
        [("other@example.test", "quarantined")],
        [("other@example.test", "delivered")],
    ]
    with open_history(site.config) as history:
        for table, (columns, rows) in tables.items():
            # What was taught is the store's to say, and version 6 has no such column.
            columns = columns.replace("taught", "unscored_digest").replace("passages", "kept")
            assert history.database.query(f"SELECT {columns} FROM {table} ORDER BY id") == rows
