"""The administrator judges, in a real browser, where mailguard and the filter beside it disagree."""

import pytest

from tests.console.web.test_browser import GAPS, armed, browser, double_click, find, running, sees, taught
from tests.support.browser import emulate
from tests.support.mail import sample

__all__ = ["browser", "running"]
pytestmark = pytest.mark.slow

CONFIG = {"filter": {"mode": "observe"}}
YES, NO = b"X-Spam-Flag: YES\r\n", b"X-Spam-Status: No\r\n"


def test_one_click_judges_one_message_and_the_totals_follow(web, browser):
    web.take(YES + sample("spam", 100))
    web.take(sample("ham", 100))
    marked = YES + sample("ham", 101).replace(b"Subject: ", b"Subject: <b>bold</b> ")
    raws = [sample("spam", 101), YES + sample("ham", 102), NO + sample("spam", 102), marked]
    ids = [web.take(raw) for raw in raws][::-1]
    assert [entry["id"] for entry in web.api("/verdicts?disagree=true").json] == ids
    assert web.api("/verdicts?disagree=perhaps").status == 400

    sees(browser, "mailguard only observes")
    find(browser, ".notice a[href='/disagreements']")[0].click()
    sees(browser, "4 of 6 messages")
    sees(browser, "<b>bold</b>")
    find(armed(browser), ".rows button.ham")[0].click()
    sees(browser, "The other flagged 1 good and missed 0 spam")
    double_click(browser, find(browser, ".rows button.spam")[0], GAPS[0])
    assert taught(web, ids) == ["ham", "spam", "", ""]
    find(armed(browser), ".rows button.spam")[0].click()
    sees(browser, "mailguard flagged 0 good and missed 1 spam")
    assert [tile.text for tile in find(browser, ".tile b")] == ["2", "1", "2", "1"]
    assert web.api("/comparison").json == {
        "compared": 6,
        "unmarked": 2,
        "disagreements": 4,
        "waiting": 1,
        "our_false_alarms": 0,
        "our_misses": 1,
        "other_false_alarms": 1,
        "other_misses": 1,
    }
    emulate(browser, 375)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    browser.get(f"{web.url}/history?disagree=true")
    assert len(find(browser, ".history tbody tr")) == 4
