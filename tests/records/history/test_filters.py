import time

import pytest

from mailguard.core.clock import Horizon
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Outcome
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.entry import Excerpt
from mailguard.records.history.recording import HistoryRecord, rows_for, write_rows
from mailguard.records.history.trends import trends

NOW = time.time()
SETTINGS = {
    "filter": {"subject_tag": "[SPAM]"},
    "people": {"aliases": {"bob": "bob@north.example"}},
    "tenants": {"north": {"domains": ["north.example"]}},
}


def record(site, name, sender, fates, author="", subject="", login="", days_ago=0, **more):
    envelope = Envelope("smtp", sender=sender, recipients=tuple(fates), login=login, id=name)
    outcomes = [Outcome(status, f"250 Ok: queued as 9F3A{name}") for status in fates.values()]
    entry = HistoryRecord(envelope, None, outcomes[0], outcomes, excerpt=Excerpt(author, subject), **more)
    entry.seen_at = NOW - days_ago * 86400 if days_ago else time.time()
    write_rows(site.config, [rows_for(entry, "mx", site.config.people)])


@pytest.mark.parametrize("tenant", ["", "north"])
def test_each_filter_finds_its_own(tmp_path, new_site, tenant):
    site = new_site(tmp_path, **SETTINGS)
    both = {"bob@north.example": "delivered", "ann@north.example": "deferred"}
    record(site, "01", "jose@xn--bcher-kva.example", both, "José García <j@shop.example>", "Invoice", "", 3)
    record(site, "02", "jimbob@far.example", {"jimbob@north.example": "delivered"}, "", "For García", "", 2)
    record(site, "03", "bob@north.example", {"x@far.example": "delivered"}, login="Bob", days_ago=1)
    with open_history(site.config, tenant=tenant) as history:
        for query, wanted in [
            (Query("[SPAM] Invoice"), "01"),
            (Query("Fwd: RE: Invoice"), "01"),
            (Query("From: jimbob@far.example"), "02"),
            (Query("250 2.0.0 Ok: queued as 9F3A02"), "02"),
            (Query("garcia"), "02 01"),
            (Query("bücher"), "01"),
            (Query("bob@"), "03 01"),
            (Query(sender="garcia"), "01"),
            (Query(sender="bob@"), "03"),
            (Query(sender="j@shop.example"), "01"),
            (Query(recipient="bob@north.example"), "01"),
            (Query(recipient="bob"), "02 01"),
            (Query(recipient="@far.example"), "03"),
            (Query(recipient="ann", status="deferred"), "01"),
            (Query(recipient="bob", status="deferred"), ""),
            (Query(login="bob@north.example"), "03"),
            (Query(login="bo"), ""),
            (Query(since=NOW - 2.5 * 86400, until=NOW - 1.5 * 86400), "02"),
            (Query(after="01"), "03 02"),
        ]:
            assert [entry.id for entry in history.search(query)] == wanted.split(), query
            assert history.count(query) == len(wanted.split())
            assert history.search_and_count(query, 9)[0] == history.search(query)
        assert [entry.id for entry in history.search(Query(after="01", limit=1))] == ["02"]
        assert history.search_and_count(Query(limit=1), 2) == (history.search(Query(limit=1)), 2)
        counted = trends(site.config, history, 3)
        assert (counted.volume["none"], counted.earlier["none"]) == ([1, 0, 0], 1)


def test_refusals_push_out_no_other_entry(tmp_path, new_site):
    site = new_site(tmp_path)
    for number in range(20):
        record(site, f"real{number}", "a@far.example", {"ann@north.example": "delivered"}, days_ago=1)
    with open_history(site.config) as history:
        room = sum(size for *_, size in history.scan("size"))
        for number in range(30):
            record(site, f"no{number:02}", "", {"x": "refused"}, is_turned_away=True)
        history.expire(Horizon(0), room)
        assert (history.count(Query("real")), history.count(Query(status="refused"))) == (20, 1)
        assert history.search(Query(status="refused"))[0].id == "no29"


def test_mail_that_was_turned_away_is_awaited_until_it_comes(tmp_path, new_site):
    site, waiting = new_site(tmp_path), []
    for number, (to, status) in enumerate(
        [("ann", "deferred"), ("ann", "deferred"), ("bob", "deferred"), ("ann", "delivered")]
    ):
        record(site, str(number), "a@far.example", {to: status}, is_turned_away=status == "deferred")
        with open_history(site.config) as history:
            waiting.append((counted := trends(site.config, history, 2)).deferred)
    assert (waiting, sum(counted.volume["none"])) == ([1, 1, 2, 1], 1)
