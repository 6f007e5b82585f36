"""What is kept of the reports that come in, and what they are taken to mean."""

import time

import pytest

from mailguard.authentication.reports.reading import read_report
from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.core.clock import WatchedClock
from mailguard.records.dmarc import received
from mailguard.records.dmarc.database import expire_reports, open_reports
from mailguard.services.actor import Operator
from mailguard.services.dmarc import UnknownDomainError, summaries
from tests.support.actors import admin
from tests.support.dmarc_reports import ADDRESS, DAY, failing, record, report
from tests.support.site import Site

SETTINGS = {"dmarc": {"report_address": ADDRESS}}
LIST = "<reason><type>local_policy</type><comment>arc=pass</comment></reason>"


def keep(site, reporter, *documents):
    with open_reports(site.config) as database:
        return [received.keep(database, "example.org", reporter, read_report(xml)) for xml in documents]


def week(*records):
    return [report(record(count=100), *records, days_ago=days) for days in range(1, 8)]


def summary(site):
    return summaries(admin(site.config), "example.org")[0]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, signing={"domains": ["example.org"], "networks": ["198.51.100.0/28"]}, **SETTINGS)
    keep(site, "big.example", *week())
    return site


FAILURES = {
    "a stranger": (failing("203.0.113.9", 5000), "forged", "safe"),
    "a list": (failing("203.0.113.9", reason=LIST), "forwarded", "safe"),
    "a broken signature": (failing("203.0.113.9", signer="example.org"), "forwarded", "safe"),
    "an unpublished key": (failing("203.0.113.9", signer="example.org", selector="x"), "doubtful", "unsafe"),
    "a service": (failing("203.0.113.9", sender="news.example", checked="pass"), "doubtful", "unsafe"),
    "the usual server": (failing("192.0.2.1", signer="example.org"), "own", "unsafe"),
    "a configured network": (failing("198.51.100.3"), "own", "unsafe"),
    "strict alignment": (failing("203.0.113.9", sender="a.example.org", checked="pass"), "own", "unsafe"),
    "SPF alone": (record(count=300, dkim="fail", signer=""), "passed", "unsafe"),
}


@pytest.mark.parametrize("case", FAILURES)
def test_whose_mail_fails(site, case):
    row, kind, readiness = FAILURES[case]
    keep(site, "other.example", *week(), report(row, name="2"))
    found = summary(site)
    assert ({source.kind for source in found.sources}, found.readiness) == ({"passed", kind}, readiness)


def test_a_server_that_fails_day_after_day_may_be_the_sites_own(site):
    keep(site, "other.example", *week(failing("203.0.113.9", 1)))
    assert (summary(site).messages["doubtful"], summary(site).readiness) == (7, "unsafe")


def test_one_reporter_cannot_make_it_look_safe(site):
    keep(site, received.reporter_of("a@gmail.com"), *week())
    keep(site, received.reporter_of("a@more.big.example"), *week())
    assert summary(site).readiness == "unknown"
    keep(site, "big.example", report(failing("203.0.113.9", signer="example.org", selector="x"), name="2"))
    keep(site, "liar.example", *week(record(count=10**9, selector="x")))
    assert summary(site).readiness == "unsafe"


def test_a_report_counts_once_and_room_is_limited(tmp_path, new_site, monkeypatch):
    site = new_site(tmp_path, **SETTINGS)
    assert keep(site, "big.example", report(), report()) == ["kept", "known"]
    monkeypatch.setattr(received, "REPORTER_BYTES", 1000)
    monkeypatch.setattr(received, "DOMAIN_BYTES", 1500)
    assert keep(site, "liar.example", *week()[:4]) == ["kept"] * 3 + ["full"]
    assert keep(site, "second-liar.example", report()) == ["full"]
    assert "liar.example sent more" in summary(site).advice


def test_a_long_report_keeps_its_totals(site, monkeypatch):
    monkeypatch.setattr(received, "MAX_ROWS", 3)
    keep(site, "other.example", report(*(failing(f"203.0.113.{n}", n) for n in range(1, 11))))
    forged = {source.sender: source.messages for source in summary(site).sources if source.kind == "forged"}
    assert forged == {"": 28, "203.0.113.10": 10, "203.0.113.9": 9, "203.0.113.8": 8}


def test_reports_are_in_a_backup_and_expire(tmp_path, new_site, monkeypatch):
    old, new = (new_site(tmp_path / name, **SETTINGS) for name in ("old", "new"))
    keep(old.trained(1), "big.example", *week())
    back_up(old.config, tmp_path / "backup")
    restore(new.config, tmp_path / "backup", replace=False)
    now = time.time()
    for days, left in ((89, 700), (92, 0)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days: now + days * DAY)
            expire_reports(new.config, WatchedClock(new.state))
        assert summary(new).messages["passed"] == left


def test_a_tenant_sees_only_its_domains(site):
    site.configure(tenants={"north": {"domains": ["north.example"]}, "south": {"domains": ["example.org"]}})
    north, south = (Operator(site.config, "api", "ann", "viewer", name) for name in ("north", "south"))
    assert (summaries(north), [found.domain for found in summaries(south)]) == ([], ["example.org"])
    with pytest.raises(UnknownDomainError):
        summaries(north, "example.org")
