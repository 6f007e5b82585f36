"""Every console page on a phone, in the dark, with the keyboard alone."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from mailguard.console.web.server import _application
from mailguard.store.throttle import accounts
from mailguard.store.throttle.table import open_throttle
from tests.support.browser import assert_accessible, chromium, emulate
from tests.support.mail import GTUBE, message, sample
from tests.support.network import wait_until

pytestmark = pytest.mark.slow

WIDTH = 360
CONFIG = f"""
filter: {{spam_above: 1, ham_below: {1e-30:.30f}}}
people: {{recipients: {{held.test: {{quarantine_above: 1}}}}}}
outbound: {{suspend_after_spam: 1}}
dmarc: {{report_address: dmarc@example.test}}
rules: [{{name: coins, subject: bitcoin, action: spam}}]
"""
NOT_PAGES = ("/api/", "/static/", "/sign-in", "/healthz", "/metrics", "/charts.css")
CONTROLS = """return\
 [...document.querySelectorAll("a[href], button, input, select, textarea, summary, .plot")]
    .filter((control) => !control.disabled && control.checkVisibility())"""
NOTE_FOCUS = "window.reached = new Set; addEventListener('focusin', ({target}) => reached.add(target))"


@pytest.fixture(scope="module")
def ids(web):
    with open_throttle(web.administrator().config) as table, table.writing():
        accounts.count_spam(table, "somebody.with.a.long.name@example.test", "", 1)
    copies = [web.take(sample("spam", 900), recipients=[f"user{n}@example.test"]) for n in range(5)]
    held = web.take(message(GTUBE, "Wide" * 40), recipients=["reader@held.test"])
    return copies[0], held, web.take(message("The agenda of our meeting.", "Minutes"))


@pytest.fixture(scope="module")
def phone(web, ids):
    with chromium() as browser:
        emulate(browser, WIDTH, 740, "dark")
        browser.get(web.url)
        assert_accessible(browser)
        browser.get(web.run("console").stdout.decode().strip())
        yield browser


def keys(browser, *pressed):
    ActionChains(browser).send_keys(*pressed).perform()


def settled(browser):
    ready = "return document.readyState == 'complete' && !document.getAnimations().length"
    wait_until(lambda: browser.execute_script(ready))
    return browser


def paths(copy, held):
    for rule in _application().url_map.iter_rules():
        if "GET" in rule.methods and not rule.arguments and not rule.rule.startswith(NOT_PAGES):
            yield rule.rule
    yield from (f"/messages/{copy}", f"/messages/{held}", f"/campaigns/{copy}", "/words?q=casino", "/nowhere")


def test_each_page_fits_is_accessible_and_can_be_worked_by_keyboard(web, ids, phone, tmp_path):
    for number, path in enumerate(paths(*ids[:2])):
        phone.get(web.url + path)
        assert phone.execute_script("return document.documentElement.scrollWidth") <= WIDTH, path
        assert_accessible(phone)
        phone.save_screenshot(tmp_path / f"{number}.png")
        phone.execute_script(NOTE_FOCUS)
        # A date takes four stops, and a box that scrolls takes one.
        keys(phone, Keys.TAB * (len(phone.execute_script(CONTROLS)) + 12))
        missed = f"{CONTROLS}.filter((control) => !reached.has(control)).map((control) => control.outerHTML)"
        assert phone.execute_script(missed) == [], path


def test_wide_mail_is_not_cut_off(web, phone):
    html = (
        '<table style="width:900px"><tr><td width="900" nowrap><div style="min-width:800px">'
        f'<p style="white-space:nowrap">{"wide " * 40}</p>{"x" * 200}</div></td></tr></table>{GTUBE}'
    )
    raw = message(html, headers="Content-Type: text/html\n")
    phone.get(f"{web.url}/messages/{web.take(raw, recipients=['reader@held.test'])}/frame?section=0")
    assert "wide wide" in phone.page_source
    assert phone.execute_script("return document.documentElement.scrollWidth") <= WIDTH


def test_a_plot_gives_its_values_to_keys_and_to_a_touch(web, phone):
    phone.get(web.url)
    plot = phone.find_element(By.CLASS_NAME, "plot")
    reading = plot.find_element(By.TAG_NAME, "p")
    today = reading.text
    plot.send_keys(Keys.HOME)
    assert reading.text.endswith(": 0 ham, 0 spam, 0 unsure") and today != reading.text
    x, y = phone.execute_script(
        "const box = arguments[0].getBoundingClientRect(); return [box.right - 30, box.top + 90]", plot
    )
    for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
        phone.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    wait_until(lambda: reading.text == today)


def test_paging_both_ways_and_judging_in_bulk(web, ids, phone):
    def listed():
        return [box.get_attribute("value") for box in settled(phone).find_elements(By.NAME, "id")]

    def follow(name):
        phone.get(phone.find_element(By.LINK_TEXT, name).get_attribute("href"))
        return listed()

    phone.get(f"{web.url}/history?limit=2&recipient=user")
    first, second, third = listed(), follow("Older"), follow("Older")
    assert third == [ids[0]] and "5 messages" in phone.page_source
    assert (follow("Newer"), follow("Newer")) == (second, first)
    assert not phone.find_elements(By.LINK_TEXT, "Newer")
    phone.get(f"{web.url}/history?recipient=example.test&limit=2")
    settled(phone).find_element(By.ID, "whole-page").send_keys(" ")
    keys(phone, Keys.TAB, Keys.TAB, Keys.ENTER)
    assert phone.switch_to.alert.text == "Learn 2 messages as not spam?"
    phone.switch_to.alert.accept()
    wait_until(lambda: "Learned 2 messages as not spam" in phone.page_source)
    assert web.api(f"/verdicts/{ids[2]}").json["taught"] == "ham" and "recipient=" in phone.current_url
