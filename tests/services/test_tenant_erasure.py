"""One command erases a tenant, and leaves the others what they shared with it."""

import os

import pytest

from mailguard.config.tenants import owner_of
from mailguard.filter.grounds import unpack_grounds
from mailguard.records.dmarc.database import open_reports
from mailguard.records.history.database import Query, open_history
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.store.db.opening import open_database
from mailguard.store.dkim_keys.table import known_keys, open_keys, update_keyring
from mailguard.store.lessons import layer_of
from tests.support.command import json_lines, mailguard
from tests.support.http import WebDaemon
from tests.support.mail import message, sample, write_samples
from tests.support.milter import MilterClient
from tests.support.network import free_port, wait_until
from tests.support.sink import Sink

ANN, BOB, SUE = "ann@northwind.example", "bob@northwind.example", "sue@south.example"
HOLD = {"subject": "Secret", "action": "quarantine"}


def run(site, *arguments, **options):
    return mailguard(*arguments, "--config", site.file, **options)


def traces(site, *words):
    """The files, and the shared databases' tables, that hold any of the words."""
    contents = {
        path: os.fsencode(path) + path.read_bytes() for path in site.state.rglob("*") if path.is_file()
    }
    if site.url:
        database = open_database(site.config, "store", False)
        sql = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname LIKE 'mailguard%'"
        contents |= {
            name: repr(database.query(f"SELECT * FROM {name}")).encode() for (name,) in database.query(sql)
        }
        database.close()
    return sorted(
        getattr(place, "name", place)
        for place, data in contents.items()
        if any(word in data.lower() for word in words)
    )


@pytest.mark.slow
def test_a_tenant_is_counted_and_then_erased(new_site, tmp_path):
    milter = free_port()
    settings = {
        "tenants": {
            "north": {"domains": ["northwind.example"], "rules": [{"name": "northwind-secrets", **HOLD}]},
            "south": {"domains": ["south.example"], "rules": [{"name": "souths", **HOLD}]},
        },
        "rules": [{"name": "leaks", "subject": "Leak", "action": "quarantine"}],
        "checks": {"authentication": False},
        "outbound": {"recipients_per_hour": 50},
        "sources": [
            {"path": str(write_samples(tmp_path / "junk", "spam", [7])), "label": "spam", "user": BOB}
        ],
    }
    site = new_site(tmp_path / "site", **settings).trained(30)
    before = site.scores(SUE)
    run(site, "train", "--tenant", "north", "--spam", write_samples(tmp_path / "own", "ham", range(100, 103)))
    assert site.counts(layer_of(owner_of("north")))[:2] == (3, 0)
    own, others = (
        json_lines("check", "--config", site.file, "--tenant", name, tmp_path / "own")
        for name in ("north", "south")
    )
    assert [{line["verdict"] for line in said} for said in (own, others)] == [{"spam"}, {"ham"}]
    site.teach(("spam", sample("spam", 200)), user=ANN)
    run(site, "retrain")
    run(site, "senders", "block", "far.example", "--tenant", "north")
    run(site, "senders", "block", "example.org", "--user", ANN)
    run(site, "users", "set", ANN, "--filtering", "laxer")
    run(site, "operators", "add", ANN, "--role", "viewer", "--tenant", "north")
    token = run(site, "operators", "token", ANN).stdout.decode().strip()
    with open_keys(site.config) as keys, keys.database.writing():
        for domain in ("northwind.example", "south.example"):
            keys.update(keys.make(domain, "ed25519")._replace(used_at=1))
    update_keyring(site.config)
    keyring = {path: path.read_bytes() for path in site.state.glob("dkim-in-use.json")}
    with open_reports(site.config) as reports, reports.writing():
        for domain in ("mail.northwind.example", "south.example"):
            reports.query(
                "INSERT INTO received VALUES (?, 'r', '1', 99999, 99999, '', 1, 0, ?)", [domain, b""]
            )

    options = "--milter", f"127.0.0.1:{milter}"
    with (
        Sink() as sink,
        WebDaemon(
            tmp_path, *options, relay=sink.port, config=site.file.read_text(), state_dir=site.state
        ) as web,
    ):
        for raw, envelope in (
            (message(subject="Secret"), {"recipients": [ANN, SUE]}),
            (message("Zebra.", subject="Secret"), {"recipients": [BOB]}),
            (message(subject="Plain"), {"recipients": [SUE]}),
            (
                message("Zebra.", headers="Message-ID: <1@x>\n"),
                {"recipients": ["k@far.example"], "login": BOB, "sender": BOB},
            ),
            (
                message("Zebra.", subject="Leak"),
                {"recipients": ["k@far.example"], "login": BOB, "sender": BOB},
            ),
        ):
            with MilterClient(milter) as client:
                client.send(raw, **envelope)
        wait_until(lambda: not site.url or not list((site.state / "quarantine").glob("[0-9a-f]*")))
        assert "tenant" not in web.request("/metrics").text
        metrics = web.request("/metrics", Authorization=f"Bearer {token}").text
    assert (
        'mailguard_tenant_messages_total{status="quarantined",tenant="north",verdict="spam"} 2.0' in metrics
    )
    assert "south" not in metrics and "mailguard_messages_total" not in metrics

    words = b"northwind", b"zebra", b"tenant:north", b"agreed:north"
    assert len(traces(site, *words)) >= 10
    run(site, "tenants", "erase", "north", stdin=b"n\n", succeed=False)
    said = run(site, "tenants", "erase", "north", "--yes").stdout.decode()
    assert "4 entries of the history, its claim to 3 held messages, 1 operators and 1 DKIM keys" in said
    assert traces(site, *words) == []

    assert site.scores(SUE) == site.scores(ANN) == before and site.counts()[:2] == (30, 30)
    [mail_id] = Quarantine(site.config).ids(HeldQuery())
    held, raw = Quarantine(site.config).read(mail_id)
    assert (held.recipients, raw) == ([SUE], message(subject="Secret"))
    with open_history(site.config) as history:
        assert history.count(Query(SUE)) == 2
        entry, grounds = history.entry(mail_id), unpack_grounds(history.grounds(mail_id)[1])
    assert (entry.rule, [fate.recipient for fate in entry.fates]) == ("rule:souths", [SUE])
    assert [match.outcome for match in grounds.rules_for(SUE)] == ["souths"]
    # Another host still has the key in its file.
    for path, data in keyring.items():
        path.write_bytes(data)
    update_keyring(site.config)
    assert [key.domain for key in known_keys(site.config)] == ["south.example"]
    with open_reports(site.config) as reports:
        assert reports.query("SELECT domain FROM received") == [("south.example",)]
    assert b"no tenant west" in run(site, "tenants", "erase", "west", "--yes", succeed=False).stderr
