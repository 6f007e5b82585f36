import json
import time
from datetime import date, timedelta

import pytest

from mailguard.console.reporting.layout import as_text
from mailguard.core.verdict import Decision, Outcome
from mailguard.filter.checks.check import Mail
from mailguard.records.history.database import open_history
from mailguard.records.history.figures import VerdictCounts
from mailguard.records.history.recording import rows_for, write_rows
from mailguard.records.history.trends import trends
from mailguard.services.report import make_report
from mailguard.store.throttle.accounts import count_spam
from mailguard.store.throttle.table import open_throttle
from tests.support.actors import admin
from tests.support.envelopes import envelope_of
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import message, sample
from tests.support.site import Site, record_of

ANN, BOB, CY = "ann@one.test", "bob@One.test", "cy@two.test"
DAY = 86400
HAM, SPAM, UNSURE = Decision("ham", 0.1), Decision("spam", 0.99), Decision("unsure", 0.5)


def letter(text, author="Shop <news@shop.test>"):
    return f"From: {author}\r\nSubject: {text}\r\n\r\n{text}\r\n".encode()


def record(site, raw, decision, statuses, ago=0, own=None, login=""):
    """`statuses` and `own` are by recipient."""
    mail = Mail(envelope_of("lmtp", recipients=tuple(statuses), login=login), raw)
    result = site.engine.judge(mail)
    outcomes = [Outcome(status, f"it was {status}") for status in statuses.values()]
    entry = record_of(mail, result, outcomes)
    entry.decision, entry.by_recipient = decision, own or {}
    rows = rows_for(entry, "mx", site.config.people)
    seen_at = int((time.time() - ago) * 1000)
    write_rows(site.config, [rows._replace(verdict=(rows.verdict[0], seen_at, *rows.verdict[2:]))])


def concerns(site):
    return {one.kind: one for one in make_report(admin(site.config), 7).attention}


def test_each_message_counts_once_and_as_in_the_overview(tmp_path, new_site):
    rule = {"name": "offers", "subject": "offer", "action": "spam"}
    site = new_site(tmp_path, rules=[rule])
    record(site, letter("old"), SPAM, {ANN: "rejected"}, ago=9 * DAY)
    record(site, letter("slow"), HAM, {ANN: "delivered", CY: "deferred"}, ago=9)
    record(site, letter("slow"), HAM, {CY: "delivered"}, ago=8)
    by_rule = SPAM._replace(rule="rule:offers")
    for ago, status in ((7, "deferred"), (6, "quarantined")):
        record(site, letter("offer", "Bad@spam.test (Bad)"), by_rule, {ANN: status, BOB: status}, ago)
    record(site, letter("split"), HAM, dict.fromkeys((ANN, BOB, CY), "delivered"), 5, {BOB: SPAM, CY: SPAM})
    for ago in (4, 3):
        record(site, letter("stuck"), UNSURE, {ANN: "deferred"}, ago)
    record(site, letter("grey"), UNSURE._replace(rule="greylist"), {ANN: "deferred"}, 2)
    record(site, letter("out"), SPAM, {"far@away.test": "rejected"}, 1, login="ann")
    site.teach(("spam", letter("slow")), ("ham", letter("out")))

    report = make_report(admin(site.config), 7)
    figures = report.figures
    assert (figures.messages, report.notes) == (5, [])
    assert figures.statuses == {"delivered": 2, "deferred": 2, "quarantined": 1}
    assert figures.catches == {"rule:offers": 1}
    assert (figures.missed_spam, figures.misjudged_ham) == (1, 0)
    assert figures.domains.top == [VerdictCounts("one.test", 5, 1, 2), VerdictCounts("two.test", 2, 1, 0)]
    assert figures.senders.top == [
        VerdictCounts("news@shop.test", 4, 0, 2),
        VerdictCounts("bad@spam.test", 1, 1, 0),
    ]
    assert figures.spam_senders.top == figures.senders.top[1:]
    assert figures.rules.top == [VerdictCounts("offers", 1, 1, 0)]
    assert (figures.outgoing, figures.logins.top) == ({"rejected": 1}, [VerdictCounts("ann", 1, 1, 0)])
    assert (figures.deferred, figures.deferred_with) == (1, "it was deferred")
    assert [one.kind for one in report.attention] == ["untrained", "deferred", "unsure"]
    with open_history(site.config) as history:
        overview = trends(site.config, history, 7)
    assert figures.verdicts == {verdict: sum(days) for verdict, days in overview.volume.items()}
    assert [sum(days) for days in overview.corrections.values()] == [0, 1]
    earlier = make_report(admin(site.config), 7, date.today() - timedelta(7)).figures
    assert (earlier.messages, earlier.catches, earlier.missed_spam) == (1, {"score": 1}, 0)


def test_it_says_what_the_history_does_not_cover(tmp_path):
    site = Site(tmp_path)
    assert make_report(admin(site.config), 7).notes == ["No mail is in the history yet."]
    record(site, letter("one"), HAM, {ANN: "delivered"}, ago=3 * DAY)
    assert make_report(admin(site.config), 2).notes == []
    assert make_report(admin(site.config), 7).notes[0].endswith("less than the 7 days asked for.")
    assert make_report(admin(site.config), 30).notes[0].endswith("It keeps 14 days (history.days).")
    assert "turned off" in make_report(admin(site.configure(history={"enabled": False}).config), 2).notes[0]
    (site.state / "history.sqlite").write_bytes(b"not a database" * 100)
    assert "The history cannot be read" in as_text(make_report(admin(site.config), 7))


def test_held_ham_is_named_in_the_week_before_it_expires(tmp_path):
    site, late = Site(tmp_path).trained(), time.time() - 25 * DAY
    assert concerns(site) == {}
    ham, spam = (sample(label, 900).partition(b"\r\n\r\n")[2].decode() for label in ("ham", "spam"))
    wanted = hold(site.state, ANN, at=late, text=ham)
    hold(site.state, ANN, at=late, text=spam)
    hold(site.state, ANN, at=late, text=ham, rule="virus")
    hold(site.state, ANN, at=late + 4 * DAY, text=ham)
    assert [line.split()[0] for line in concerns(site)["expiring"].details] == [wanted]


def test_a_suspended_login_and_a_dead_list_need_attention(tmp_path):
    site = Site(tmp_path, outbound={"suspend_after_spam": 1}, checks={"client_lists": ["dead.example"]})
    with open_throttle(site.config) as table, table.writing():
        count_spam(table, ANN, "", 1)
    found = concerns(site)
    assert found["logins"].details == [f"{ANN} is suspended"]
    assert found["dns-list"].sentence.startswith("The DNS list dead.example is set aside")


@pytest.mark.slow
def test_the_command_and_the_page_agree_and_keep_mail_as_text(tmp_path):
    site = Site(tmp_path / "site")
    record(site, letter("x", '<"a\x1b[2J&b"@evil.test>'), SPAM, {ANN: "rejected"})
    with WebDaemon(tmp_path, state_dir=site.state) as web:
        web.take(message("Hello"))
        text = web.run("report").stdout.decode()
        assert "2    100.0%  all" in text and "evil.test" in text and "\x1b" not in text
        assert json.loads(web.run("report", "--json", "--days", "2").stdout)["figures"]["messages"] == 2
        assert web.request("/report").status != 200
        cookie = web.sign_in()[0]
        page = web.request("/report", Cookie=cookie).text
        assert '<td class="number">2</td><td class="number">100.0%</td>' in page
        assert "&amp;b&#34;@evil.test" in page
        assert {web.request(f"/report?days={n}", Cookie=cookie).status for n in ("0", "x", "9999")} == {400}
