"""A message's page, the senders' form and work under way, by keyboard on a phone in dark mode."""

import socket

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.console.web.test_browser import browser, find, press, running, sees, text
from tests.support.browser import assert_accessible, emulate
from tests.support.deception import linked
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import sample
from tests.support.network import wait_until

__all__ = ["browser", "running"]
pytestmark = pytest.mark.slow

CONFIG = {"rules": [{"name": "review", "sender": "*@held.example", "action": "quarantine"}]}


def enter_on(browser, label):
    """Tab to the control that shows this text, and press Enter."""
    for _ in range(80):
        ActionChains(browser).send_keys(Keys.TAB).perform()
        if browser.switch_to.active_element.text == label:
            return ActionChains(browser).send_keys(Keys.ENTER).perform()
    pytest.fail(f"the keyboard does not reach {label}")


def assert_sound(browser):
    wait_until(lambda: not browser.execute_script("return document.getAnimations().length"))
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert_accessible(browser)


@pytest.mark.parametrize(("author", "scheme"), [("kim@held.example", "dark"), ("kim@far.example", "light")])
def test_a_message_is_read_and_corrected(web, browser, author, scheme):
    mail_id = web.take(linked("https://www.paypal.com/", "https://evil.example/", author))
    emulate(browser, 375, 740, scheme)
    browser.get(f"{web.url}/messages/{mail_id}")
    assert "on a scale" not in text(browser)
    enter_on(browser, "Not spam")
    sees(browser, "But the next such message will be")
    for fold in (
        "Score and checks",
        "Delivery",
        "What the outcomes mean",
        "Words and headers that were scored",
    ):
        enter_on(browser, fold)
    assert all(words in text(browser) for words in ("on a scale", "asked to try again", "Main clues"))
    assert_sound(browser)


def test_enter_lists_nobody_by_a_slip(web, browser):
    emulate(browser, 375, 740, "dark")
    browser.get(f"{web.url}/senders")
    find(browser, "[name=sender]")[0].send_keys("0.0.0.0/0\n")
    assert browser.switch_to.active_element.get_attribute("name") == "operation"
    ActionChains(browser).send_keys("b").perform()
    enter_on(browser, "Add")
    sees(browser, "very large network")
    assert web.api("/senders").json == []
    assert_sound(browser)


def test_cutoffs_are_tried(web, browser):
    web.take(sample("spam", 950))
    emulate(browser, 375, 740, "dark")
    browser.get(f"{web.url}/rules")
    find(browser, "[name=quarantine_above]")[0].send_keys("0.9\n")
    sees(browser, "from marked as spam to held")
    assert_sound(browser)


def test_the_page_follows_work_under_way(running, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        WebDaemon(tmp_path, relay=silent.getsockname()[1]) as web,
    ):
        hold(web.state_dir, "ann@example.test")
        running.get(web.run("console").stdout.decode().strip())
        running.get(f"{web.url}/quarantine")
        press(running, "Release")
        sees(running, "Releasing: 0 of 1")
        silent.close()
        sees(running, "is still held")
