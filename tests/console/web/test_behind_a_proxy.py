"""The console as a larger site has it: in a real browser, through nginx with TLS, on PostgreSQL."""

import base64
import socket
from email.message import EmailMessage
from email.policy import SMTP

import pytest
from selenium.webdriver.support.select import Select

from tests.console.web.test_browser import CONFIG, HELD, PAGES, find, press, sees, text
from tests.support.browser import chromium, emulate
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port, wait_until
from tests.support.nginx import tls_proxy
from tests.support.site import Site

pytestmark = pytest.mark.slow

DOT = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
ANN = "ann@example.test"


@pytest.fixture(scope="module")
def web(postgres, tmp_path_factory):
    folder, port, url = tmp_path_factory.mktemp("proxied"), free_port(), postgres.new_url()
    public, site = f"https://127.0.0.1:{port}", Site(folder / "site", url).trained()
    config = (
        f"{CONFIG}store: {{url: '{url}'}}\nconsole: {{url: '{public}'}}\nlimits: {{message_bytes: 1000000}}"
    )
    with (
        WebDaemon(folder, config=config, state_dir=site.state) as web,
        tls_proxy(folder / "nginx", port, web.url),
    ):
        web.public = public
        yield web


@pytest.fixture(scope="module")
def browser(web):
    with chromium("--ignore-certificate-errors") as browser:
        emulate(browser)
        browser.get(web.run("console").stdout.decode().strip())
        yield browser


def test_every_page_comes_up_and_stays_on_https(web, browser):
    assert browser.current_url == f"{web.public}/" and browser.get_cookies()[0]["secure"]
    for path in PAGES:
        browser.get(web.public + path)
        assert (
            find(browser, "nav")
            and "did not work" not in text(browser)
            and browser.current_url == web.public + path
        )


def test_a_change_of_mind_is_for_the_same_person_and_can_be_undone(web, browser):
    mail_id = web.take(message("plain text", "Minutes of Monday"), recipients=[ANN])

    def lessons():
        return [(one["user"], one["label"]) for one in web.api(f"/verdicts/{mail_id}").json["lessons"]]

    browser.get(f"{web.public}/messages/{mail_id}")
    Select(find(browser, "select")[0]).select_by_value(ANN)
    press(browser, "Spam")
    sees(browser, f"Learned as spam, for {ANN}: Minutes of Monday")
    press(browser, "Not spam")
    sees(browser, f"Learned as not spam, for {ANN}")
    assert lessons() == [(ANN, "ham")]
    press(browser, "Undo")
    sees(browser, "Undone: it is taught as spam again")
    Select(find(browser, "select")[0]).select_by_value("")
    press(browser, "Not spam")
    sees(browser, f"The opposite lesson still holds for {ANN}")
    press(browser, "Forget")
    sees(browser, "Forgotten, for the whole site")
    assert lessons() == [(ANN, "spam")]
    assert web.api(f"/verdicts/{mail_id}/forget?user={ANN}", "POST").json == {"forgotten": 1}
    browser.get(f"{web.public}/unsure")
    sees(browser, "Minutes of Monday")


def test_held_html_is_laid_out_and_loads_nothing(web, browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as lure:
        link = f"https://127.0.0.1:{lure.getsockname()[1]}/"
        mail = EmailMessage(SMTP)
        mail.set_content(
            f"<style>@import '{link}'; p {{color: rgb(1, 2, 3); background: url({link})}}</style>"
            f"<p>会議は木曜日です。<img src=cid:dot><img src={link}><a href={link}>Open</a>"
            f"<script>document.write('ran')</script>{GTUBE}",
            subtype="html",
        )
        mail.add_related(DOT, "image", "gif", cid="<dot>", filename="dot.gif")
        browser.get(f"{web.public}/messages/{web.take(mail.as_bytes(), **HELD)}")
        assert "dot.gif" in text(browser)
        browser.switch_to.frame(0)
        [paragraph] = wait_until(lambda: find(browser, "p"))
        find(browser, "a")[0].click()
        assert paragraph.text == f"会議は木曜日です。Open{GTUBE}"
        assert paragraph.value_of_css_property("color") == "rgba(1, 2, 3, 1)"
        assert [picture.get_property("naturalWidth") for picture in find(browser, "img")] == [1, 0]
        assert browser.execute_script("return origin") == "null"
        browser.switch_to.default_content()
        browser.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
        )
        find(browser, ".letter h2 a")[0].click()
        assert wait_until(lambda: list(tmp_path.glob("*.eml")))[0].read_bytes() == mail.as_bytes()
        lure.setblocking(False)
        with pytest.raises(BlockingIOError):
            lure.accept()


def test_an_oversize_file_is_refused_in_words_with_or_without_scripts(web, browser, tmp_path):
    (file := tmp_path / "large.eml").write_bytes(message("x" * 9_000_000))
    browser.get(f"{web.public}/test")
    (chooser := find(browser, "[type=file]")[0]).send_keys(str(file))
    assert "limits.message_bytes" in chooser.get_property("validationMessage")
    browser.execute_script("arguments[0].form.submit()", chooser)
    sees(browser, "larger than limits.message_bytes, 1,000,000 bytes")
