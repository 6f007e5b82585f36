import socket
import subprocess
from email.message import EmailMessage
from email.policy import SMTP
from functools import partial
from uuid import uuid4

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.select import Select

from tests.support.browser import chromium, emulate
from tests.support.command import MAILGUARD
from tests.support.held import hold
from tests.support.mail import GTUBE, message, sample
from tests.support.network import wait_until

pytestmark = pytest.mark.slow

# Only the test string is sure enough to be held, and all that is less than certain is unsure.
CONFIG = f"""
filter: {{spam_above: 1, ham_below: {1e-30:.30f}}}
people: {{recipients: {{held.test: {{quarantine_above: 1}}}}}}
"""
HELD = {"recipients": ["reader@held.test"]}
PAGES = ["/", "/report", "/history", "/unsure", "/quarantine", "/senders", "/test", "/words"]
PLOT_TEXT_SIZES = """return [...document.querySelectorAll(".chart")].map(
    (chart) => parseFloat(getComputedStyle(chart).fontSize) * chart.getScreenCTM().a)"""
GAPS = [0.2, 0.33, 0.45]
"""Seconds between the two halves of a double click."""


@pytest.fixture(scope="module")
def running():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(running, web):
    emulate(running)
    running.get(web.run("console").stdout.decode().strip())
    running.get_log("browser")
    yield running
    assert running.get_log("browser") == []


@pytest.fixture(params=["with scripts", "without scripts"])
def any_browser(request, browser):
    disabled = request.param == "without scripts"
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": disabled})
    yield browser
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def armed(browser):
    """Wait as a reader does, until the page's buttons take a click."""
    wait_until(lambda: text(browser) and not browser.execute_script("return document.getAnimations().length"))
    return browser


def press(browser, label):
    armed(browser).find_element(By.XPATH, f"//button[normalize-space()='{label}']").click()


def text(browser):
    return browser.execute_script("return document.readyState == 'complete' ? document.body.innerText : ''")


def sees(browser, wanted):
    wait_until(lambda: wanted in text(browser), lambda: text(browser), 15)


def double_click(browser, button, gap):
    """Returns the element that is under the pointer afterwards."""
    box = button.rect
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    ActionChains(armed(browser), duration=0).move_to_element(button).click().pause(gap).click().perform()
    wait_until(lambda: staleness_of(button)(browser))
    return armed(browser).execute_script("return document.elementFromPoint(...arguments)", *middle)


def test_finding_a_message_and_correcting_it(web, browser):
    web.take(message("casino lottery winner, agenda minutes", "Where is my mail"))
    web.take(message(subject="Something else"))
    before = web.api("/stats").json
    ActionChains(browser).send_keys("/", "where MAIL\n").perform()
    wait_until(lambda: len(links := find(browser, ".history a[href^='/messages']")) == 1 and links)[0].click()
    wait_until(lambda: find(browser, ".fold:has(.split) > summary"))[0].click()
    sees(browser, "Main clues")
    sides = {mark.text: mark.get_attribute("class")[:-1] for mark in find(browser, ".text mark")}
    assert (sides["casino"], sides["agenda"]) == ("spam", "ham")
    press(browser, "Not spam")
    sees(browser, "Learned as not spam, for the whole site")
    Select(find(browser, "select")[0]).select_by_value("reader@example.test")
    press(browser, "Spam")
    sees(browser, "Learned as spam, for reader@example.test")
    after = web.api("/stats").json
    assert [after[name] - before[name] for name in ("spam", "ham", "users")] == [0, 1, 1]
    browser.get(web.url)
    assert find(browser, "svg[aria-label='Lessons so far']")
    assert "No verdict has been corrected" in text(browser), "it was unsure, which is no mistake"


def test_judging_from_the_keyboard(web, browser):
    ids = [web.take(message(f"plain text {n}", f"Queued {n}")) for n in range(4)]
    browser.get(f"{web.url}/unsure")
    for number, key in ((3, "s"), (2, "j"), (1, "n")):
        sees(browser, f"Queued {number}")
        ActionChains(browser).send_keys(key).perform()
    sees(browser, "Queued 0")
    assert [web.api(f"/verdicts/{one}").json["taught"] for one in ids] == ["", "ham", "", "spam"]


def test_releasing_and_deleting(web, browser):
    raws = [message(GTUBE, subject) for subject in ("Wanted", "Unwanted")]
    wanted, unwanted = (web.take(raw, **HELD) for raw in raws)
    browser.get(f"{web.url}/quarantine")
    find(armed(browser), f"form[action*='{wanted}'] button")[0].click()
    sees(browser, "Delivered, and learned")
    browser.get(f"{web.url}/messages/{unwanted}")
    press(browser, "Delete")
    browser.switch_to.alert.accept()
    sees(browser, "Deleted.")
    assert [sum(copy.endswith(raw) for copy in web.delivered()) for raw in raws] == [1, 0]


def test_one_persons_mail_is_settled_in_bulk_and_the_place_is_kept(web, browser):
    ann, others = "ann@bulk.test", [f"{name}@bulk.test" for name in ("bob", "cy", "di")]
    ids = [hold(web.state_dir, *others, ann, subject=f"Offer {number}") for number in range(80)][::-1]
    browser.get(f"{web.url}/quarantine?q=offer")
    browser.find_element(By.LINK_TEXT, ann).click()
    sees(browser, f"80 messages for {ann}")
    browser.find_element(By.LINK_TEXT, "Older").click()
    sees(browser, "Page 2 of 2")
    place = browser.current_url
    for mail_id in ids[50:52]:
        find(browser, f"[value='{mail_id}']")[0].click()
    press(browser, "Release selected")
    assert browser.switch_to.alert.text == f"Release 2 messages for {ann}?"
    browser.switch_to.alert.accept()
    sees(browser, f"78 messages for {ann}")
    assert browser.current_url == place and "Delivered 2 messages" in text(browser)

    allow = find(armed(browser), f"[formaction*='{ids[70]}/allow']")[0]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", allow)
    scrolled = browser.execute_script("return scrollY")
    allow.click()
    sees(browser, "shop@example.org is now allowed")
    wait_until(lambda: browser.execute_script("return scrollY") == scrolled > 0)

    late = hold(web.state_dir, ann)
    browser.execute_script("scrollTo(0, 0)")
    find(browser, "[name=all]")[0].click()
    press(browser, "Delete selected")
    browser.switch_to.alert.accept()
    sees(browser, "Deleted 77 messages")
    assert [one["id"] for one in web.api(f"/quarantine?recipient={ann}").json] == [late]
    assert web.api(f"/quarantine/{ids[0]}").json["recipients"] == others
    web.run("quarantine", "delete", late, *ids)

    browser.find_element(By.LINK_TEXT, "Allowed and blocked senders").click()
    sees(browser, f"for {ann}")
    press(browser, "Remove")
    sees(browser, "No sender has been allowed")


def test_a_double_click_releases_one_message(web, any_browser):
    raws = [message(GTUBE, f"Clicked {uuid4()}") for _ in range(len(GAPS) + 2)]
    ids = [web.take(raw, **HELD) for raw in raws]
    any_browser.get(f"{web.url}/quarantine")
    # From here on each page has a notice, so its rows lie where the last page's did.
    press(any_browser, "Release")
    sees(any_browser, "Delivered, and learned")
    for done, gap in enumerate(GAPS, 2):
        release = find(any_browser, f"form[action*='{ids[-done]}'] button")[0]
        next_button = double_click(any_browser, release, gap)
        copies = [sum(copy.endswith(raw) for copy in web.delivered()) for raw in raws]
        assert copies == [0] * (len(raws) - done) + [1] * done, gap
        assert next_button.text == "Release"


def queue_up(web, browser, count):
    """Unsure mail in the order that it is shown, on a page that has a notice as the next ones will."""
    ids = [web.take(message(f"plain text {uuid4()}", "Waiting")) for _ in range(count + 1)]
    browser.get(f"{web.url}/unsure")
    find(armed(browser), "button.ham")[0].click()
    sees(browser, "Learned as not spam")
    return ids[-2::-1]


def taught(web, ids):
    return [web.api(f"/verdicts/{one}").json["taught"] for one in ids]


def test_a_double_click_teaches_one_message(web, any_browser):
    ids = queue_up(web, any_browser, len(GAPS) + 1)
    for done, gap in enumerate(GAPS, 1):
        next_button = double_click(any_browser, find(any_browser, "button.spam")[0], gap)
        assert taught(web, ids) == ["spam"] * done + [""] * (len(ids) - done), gap
        assert next_button.get_attribute("value") == "spam"


def test_a_key_counts_at_once_but_only_once_on_a_page(web, browser):
    ids = queue_up(web, browser, 2)
    button = find(browser, "button.spam")[0]
    browser.execute_script("""
        document.querySelector("button.spam").style.animation = "disarmed 60s";
        for (const [key, repeat] of [["n", true], ["s", false], ["n", false]]) {
            document.body.dispatchEvent(new KeyboardEvent("keydown", {key, repeat, bubbles: true}));
        }
    """)
    wait_until(partial(staleness_of(button), browser))
    assert taught(web, ids) == ["spam", ""]


def test_a_page_sends_one_form_unless_its_loading_is_stopped(web, browser):
    queue_up(web, browser, 1)
    sent = armed(browser).execute_script("""
        const sent = [], button = document.querySelector("button.spam");
        addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
        button.click();
        button.click();
        navigation.dispatchEvent(new Event("navigateerror"));
        button.click();
        return sent;
    """)
    assert sent == [True, False, True]
    sees(browser, "Learned as spam")


def test_pasting_uploading_and_looking_up(web, browser, tmp_path):
    browser.get(f"{web.url}/test")
    find(browser, "textarea")[0].send_keys("casino winner pills")
    press(browser, "Test")
    assert "casino" in wait_until(lambda: [mark.text for mark in find(browser, ".text [class^=spam]")])
    (tmp_path / "one.eml").write_bytes(b"\xef\xbb\xbf" + message(GTUBE, "Uploaded"))
    find(browser, "[type=file]")[0].send_keys(str(tmp_path / "one.eml"))
    press(browser, "Test")
    sees(browser, "It holds the GTUBE test string")
    assert "The pasted text" in text(browser) and find(browser, "textarea")[0].text == "casino winner pills"
    browser.get(f"{web.url}/words")
    find(browser, "[name=q]")[0].send_keys("lottery\n")
    sees(browser, "Lessons that hold it")
    word, spam, ham, _ = (cell.text for cell in find(browser, "td"))
    assert word == "lottery" and int(spam) > 20 > int(ham)


def test_hostile_mail_stays_text(web, browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as lure:
        link = f"http://127.0.0.1:{lure.getsockname()[1]}/"
        script = f"'></title><script>window.ran=1</script><img src={link} onerror=window.ran=1>{{{{7*7}}}}"
        mail = EmailMessage(SMTP)
        mail["Subject"], mail["From"] = '"' + script, f'"{script}" <a@example.org>'
        mail.set_content(f"{script}\n{GTUBE}\n\u202e\x1b[2J")
        mail.add_alternative(f"<html><body>{script}<link rel=stylesheet href={link}>", subtype="html")
        mail.add_attachment(b"x", "application", "octet-stream", filename=script)
        address = '"<script>window.ran=1</script>"@held.test'
        mail_id = web.take(mail.as_bytes(), sender=address, recipients=[address])

        def is_text():
            sees(browser, "<script>window.ran=1</script>")
            assert not find(browser, "main script, main img, main link, [onerror]")
            return browser.execute_script("return window.ran") is None

        for path in ("/history", "/quarantine", f"/messages/{mail_id}"):
            browser.get(web.url + path)
            assert is_text()
        folded = browser.find_element(By.XPATH, "//dt[.='file']/following-sibling::dd")
        assert "<script>" in folded.get_attribute("textContent")
        (upload := tmp_path / "<img src=x onerror=window.ran=1>.eml").write_bytes(mail.as_bytes())
        browser.get(f"{web.url}/test")
        find(browser, "[type=file]")[0].send_keys(str(upload))
        press(browser, "Test")
        assert is_text()
        lure.setblocking(False)
        with pytest.raises(BlockingIOError):
            lure.accept()


def test_pages_fit_a_phone_and_follow_the_colour_scheme(web, browser):
    long = web.take(
        sample("ham", 700).replace(b"Subject: ", b"Subject: " + b"W" * 300),
        recipients=["w" * 60 + "@example.test"],
    )
    backgrounds = set()
    for scheme in ("light", "dark"):
        emulate(browser, 360, 740, scheme)
        for path in (*PAGES, f"/messages/{long}"):
            browser.get(web.url + path)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 360, path
            assert all(size >= 11 for size in browser.execute_script(PLOT_TEXT_SIZES))
        backgrounds.add(find(browser, "body")[0].value_of_css_property("background-color"))
    assert len(backgrounds) == 2


def test_demo_keeps_a_filled_console(running):
    with subprocess.Popen([*MAILGUARD, "demo", "--keep"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            running.get(next(line.strip() for line in demo.stdout if "/sign-in?" in line))
            wait_until(lambda: running.refresh() or all(int(one.text) for one in find(running, ".tile b")))
            assert len(find(running, ".tile b")) == 4
        finally:
            demo.terminate()
        assert "scratch folder is removed" in demo.stdout.read()
