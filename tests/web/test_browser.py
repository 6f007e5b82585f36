import socket
import subprocess
from email.message import EmailMessage
from email.policy import SMTP

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.support.browser import chromium, emulate
from tests.support.command import MAILGUARD
from tests.support.mail import GTUBE, message, sample
from tests.support.network import wait_until

# Only the test string is sure enough to be held, and all that is less than certain is unsure.
CONFIG = f"""
filter: {{spam_above: 1, ham_below: {1e-30:.30f}}}
people: {{recipients: {{held.test: {{quarantine_above: 1}}}}}}
"""
HELD = {"recipients": ["reader@held.test"]}
PAGES = ["/", "/history", "/unsure", "/quarantine", "/test", "/words"]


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


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def press(browser, label):
    browser.find_element(By.XPATH, f"//button[normalize-space()='{label}']").click()


def text(browser):
    return browser.execute_script("return document.readyState == 'complete' ? document.body.innerText : ''")


def sees(browser, wanted):
    wait_until(lambda: wanted in text(browser), lambda: text(browser), 15)


def test_finding_a_message_and_correcting_it(web, browser):
    web.take(message("casino lottery winner, agenda minutes", "Where is my mail"))
    web.take(message(subject="Something else"))
    before = web.api("/stats").json
    ActionChains(browser).send_keys("/", "where MAIL\n").perform()
    wait_until(lambda: len(links := find(browser, ".rows a")) == 1 and links)[0].click()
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
    assert len(find(browser, "svg.chart")) == 4
    assert find(browser, "svg[aria-label='Corrections a day'] rect title")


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
    find(browser, f"form[action*='{wanted}'] button")[0].click()
    sees(browser, "Delivered, and learned")
    browser.get(f"{web.url}/messages/{unwanted}")
    press(browser, "Delete")
    browser.switch_to.alert.accept()
    sees(browser, "Deleted.")
    assert [sum(copy.endswith(raw) for copy in web.delivered()) for raw in raws] == [1, 0]


def test_pasting_uploading_and_looking_up(web, browser, tmp_path):
    browser.get(f"{web.url}/test")
    find(browser, "textarea")[0].send_keys("casino winner pills")
    press(browser, "Test")
    assert "casino" in wait_until(lambda: [mark.text for mark in find(browser, ".text [class^=spam]")])
    (tmp_path / "one.eml").write_bytes(b"\xef\xbb\xbf" + message(GTUBE, "Uploaded"))
    find(browser, "[type=file]")[0].send_keys(str(tmp_path / "one.eml"))
    press(browser, "Test")
    sees(browser, "It holds the GTUBE test string")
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
        assert "<script>" in browser.find_element(By.XPATH, "//dt[.='file']/following-sibling::dd").text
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
