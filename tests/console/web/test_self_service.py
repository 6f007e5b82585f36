"""Two hosts on PostgreSQL. Users reach the second through nginx, which passes on only their pages."""

import contextlib
import http.client
import re
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from selenium.webdriver import ActionChains, Keys

from mailguard.config import load_config
from mailguard.console.web.self_service.application import MOST_A_MINUTE
from mailguard.delivery.mailings import DAY_SECONDS, open_mailings
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import Sharer
from mailguard.services.choices import all_preferences
from mailguard.services.links import make_link
from mailguard.services.senders import add_entry, listed_entries
from mailguard.store.preferences import Preference
from tests.console.test_quarantine_digest import JARGON, body
from tests.console.web.test_browser import armed, find, press, sees, text
from tests.support.actors import admin
from tests.support.browser import assert_accessible, chromium, emulate
from tests.support.deception import linked
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message, sample
from tests.support.network import free_port, wait_until
from tests.support.nginx import tls_proxy
from tests.support.postfix import Postfix
from tests.support.sink import Sink
from tests.support.site import Site

pytestmark = pytest.mark.slow

ANN = "ann@example.test"
HELD_HTML = message(
    f"<p>Laid out</p>{GTUBE}", "In HTML", "Content-Type: text/html\nBcc: secret@example.test\n"
)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("hosts"), free_port()
    public = f"https://127.0.0.1:{port}"
    settings = {
        "server": {"local_domains": ["example.test", "junk.test"]},
        "store": {"url": postgres.new_url()},
        "self_service": {"url": public},
        "people": {
            "recipients": {"example.test": {"quarantine_above": 0.9}},
            "deny": ["banned.example"],
            "allow": ["partner.example"],
        },
    }
    base = Site(folder / "site", **settings).trained()
    hold(base.state, ANN, subject="Your order", at=time.time() - 1.1 * DAY_SECONDS)
    Sharer(base.config).share()
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(Sink())
        first, second = (
            stack.enter_context(WebDaemon(folder / name, config=settings, relay=sink.port)) for name in "ab"
        )
        stack.enter_context(tls_proxy(folder / "nginx", port, second.url, "/my/"))
        digest = body(sink.wait_for(1)[0])
        yield SimpleNamespace(
            first=first,
            second=second,
            sink=sink,
            public=public,
            digest=digest,
            config=load_config(first.config_file, {"state_dir": str(first.state_dir)}),
        )


@pytest.fixture(scope="module")
def phone():
    with chromium("--ignore-certificate-errors") as browser:
        emulate(browser, 360, 740, "dark")
        yield browser


def path_for(site, address):
    with open_mailings(site.config) as mailings:
        return make_link(site.config, mailings, address).removeprefix(site.public)


def held_for(site, address):
    return Quarantine(site.config).ids(HeldQuery(recipient=address))


def wait_until_shared(site, mail_id):
    wait_until(lambda: site.second.api(f"/quarantine/{mail_id}").status == 200)


def sent_to(site, address):
    return [one for one in site.sink.messages if any(address.encode() in rcpt for rcpt in one.rcpts)]


def reads(phone, wanted):
    """Every page fits the phone, passes axe-core and is free of the filter's own words."""
    sees(phone, wanted)
    assert phone.execute_script("return document.documentElement.scrollWidth") <= 360
    assert not JARGON.search(text(armed(phone)))
    assert_accessible(phone)


def go(phone, label, wanted):
    phone.find_element("link text", label).click()
    reads(phone, wanted)


def tab_to(phone, selector, *keys):
    [target, *_] = find(phone, selector)
    for _ in range(40):
        if phone.switch_to.active_element == target:
            return ActionChains(phone).send_keys(*keys).perform()
        ActionChains(phone).send_keys(Keys.TAB).perform()
    pytest.fail(f"the keyboard does not reach {selector}")


def after(web, path, **fields):
    """The words of the page that a form leads to."""
    answer = web.submit(path, **fields)
    page = web.request(answer.headers["Location"]).text if answer.status == 303 else answer.text
    words = " ".join(re.sub("<[^>]*>", "", page).split())
    assert not JARGON.search(words)
    return words


def test_from_the_digest_to_the_inbox_on_a_phone(site, phone):
    wait_until_shared(site, site.first.take(HELD_HTML, recipients=[ANN, "secret@example.test"]))
    phone.get(re.search(r"https://\S+/held/\w+", site.digest)[0])
    reads(phone, "kept this message out of your inbox")
    go(phone, "Held mail", "keeping 2 messages")
    assert min(button.size["height"] for button in find(phone, "button")) >= 44
    go(phone, "In HTML", "The message")
    assert "secret" not in phone.page_source
    phone.switch_to.frame(0)
    sees(phone, "Laid out")
    phone.switch_to.default_content()
    press(phone, "Delete, and block this sender")
    reads(phone, "on your list of blocked senders")
    go(phone, "Your order", "Number")
    press(phone, "Deliver, and allow this sender")
    reads(phone, "Nothing is held for you")
    assert "if it can be shown to come from them" in text(phone)
    assert [b"Number" in one.data for one in sent_to(site, ANN)] == [False, True]
    assert len(held_for(site, "secret@example.test")) == 1

    go(phone, "Senders", "shop@example.org")
    press(phone, "Remove from my list")
    sees(phone, "off your list")
    tab_to(phone, ".field input", " Far.Example ", Keys.ENTER)
    assert len(listed_entries(admin(site.config), ANN)) == 1
    tab_to(phone, "[type=radio]", Keys.DOWN, Keys.ENTER)
    reads(phone, "far.example is on your list of blocked senders")
    entries = [(one.sender, one.action) for one in listed_entries(admin(site.config), ANN)]
    assert entries == [("far.example", "block"), ("shop@example.org", "allow")]
    assert phone.get_cookies() == [] and phone.get_log("browser") == []


def test_searching_deleting_several_and_undoing_that_by_keyboard(site, phone):
    ida = "ida@example.test"
    for subject in ("Invoice one", "Invoice two", "Lottery"):
        wait_until_shared(site, hold(site.first.state_dir, ida, "jo@example.test", subject=subject))
    phone.get(site.public + path_for(site, ida))
    tab_to(phone, "[name=q]", "invoice", Keys.ENTER)
    sees(phone, "2 messages match")
    tab_to(phone, "#whole-page", Keys.SPACE, Keys.ENTER, Keys.TAB, Keys.TAB, Keys.ENTER)
    reads(phone, "2 messages were deleted")
    assert "0 messages match" in text(phone) and sent_to(site, ida) == []
    assert site.first.request(f"{path_for(site, ida)}deleted").text.count("Invoice") == 2
    assert site.first.request(path_for(site, "jo@example.test")).text.count("Invoice") == 2
    tab_to(phone, ".news button", Keys.ENTER)
    sees(phone, "2 messages are back")
    tab_to(phone, "#whole-page", Keys.SPACE, Keys.TAB, Keys.ENTER)
    sees(phone, "2 messages are on their way")
    assert (len(sent_to(site, ida)), len(held_for(site, ida))) == (2, 1)


def test_what_was_filed_and_choosing_settings(site, phone):
    cy = "cy@junk.test"
    site.first.take(sample("spam", 901), recipients=["other@junk.test"])
    mail_id = site.first.take(sample("spam", 900), recipients=["Cy+x@junk.test"])
    phone.get(site.public + path_for(site, cy))
    go(phone, "Marked as spam", "Junk folder")
    assert len(find(phone, ".mail li")) == 1
    assert site.second.submit(f"{path_for(site, 'other@junk.test')}spam/{mail_id}").status == 404
    press(phone, "This is not spam")
    reads(phone, "The next such message will reach your inbox")
    assert [one["user"] for one in site.first.api(f"/verdicts/{mail_id}").json["lessons"]] == [cy]

    go(phone, "Settings", "Stricter")
    for choice in ("[value=none]", "[name=digest]", "[value=en]", "[value='Asia/Tokyo']"):
        find(phone, choice)[0].click()
    press(phone, "Save my settings")
    sees(phone, "are saved")
    assert all_preferences(admin(site.config)) == {cy: Preference("none", False, "en", "Asia/Tokyo")}
    assert "JST" in site.first.request(f"{path_for(site, cy)}spam").text
    wait_until(
        lambda: cy in (site.first.state_dir / "snapshot/manifest.json").read_text().partition("filtering")[2]
    )
    site.first.take(sample("spam", 902), recipients=[cy])
    assert b"X-Mailguard: ham" in site.sink.messages[-1].data and b"unfiltered" in site.sink.messages[-1].data

    site.first.run("forget", "--user", cy, "--all")
    phone.refresh()
    reads(phone, "This link does not work")
    assert all_preferences(admin(site.config)) == {}


def test_the_pages_follow_the_choice_then_the_browser(site):
    web, path = site.first, path_for(site, "sam@example.test")

    def language(page):
        return re.search('lang="(.*?)"', web.request(page, Accept_Language="sv, fr;q=0.8").text)[1]

    assert language(path) == language("/my/broken/") == "fr"
    assert "Einstellungen" in after(web, f"{path}settings", filtering="usual", digest="on", language="de")
    assert language(path) == "de"
    assert web.submit(f"{path}settings", filtering="usual", time_zone="Mars/Olympus").status == 400
    web.submit(f"{path}settings", filtering="usual", digest="on", language="")
    assert language(path) == "fr"


def test_no_success_is_claimed_where_nothing_will_change(site):
    web, kay = site.first, "kay@junk.test"
    path = path_for(site, kay)

    def arrives(author, raw=None):
        raw = raw or sample("spam", 903)
        return web.take(re.sub(rb"(?m)^From: .*\r", b"From: %s\r" % author.encode(), raw), recipients=[kay])

    told = after(web, f"{path}spam/{arrives('a@banned.example')}")
    assert "will be marked as spam. A rule of your mail administrator decides that. For help, ask" in told
    assert "cannot be put on your list" in after(
        web, f"{path}senders", action="allow", sender="banned.example"
    )
    stranger = arrives("b@unproven.example", sample("spam", 904))
    told = after(web, f"{path}senders", action="allow", sender="b@unproven.example", id=stranger)
    assert "Allowing this sender has no effect" in told
    assert "will be marked as spam" in after(web, f"{path}senders", action="block", sender="partner.example")
    pest = arrives("c@pest.example", sample("spam", 905))
    add_entry(admin(site.config), "block", "pest.example", kay)
    assert "Your own list decides that, by its entry pest.example" in after(web, f"{path}spam/{pest}")


def test_a_held_messages_page_starts_with_the_reason(site):
    raw = linked("www.bank.example", "https://thistle.example").replace(b"Hello Ann", GTUBE.encode())
    page = site.first.request(
        f"{path_for(site, 'lu@example.test')}held/{site.first.take(raw, recipients=['lu@example.test'])}"
    )
    assert re.search(
        r"out of your inbox.*A link shows \S*bank.example, but leads to thistle", page.text, re.DOTALL
    )


def test_a_scam_is_called_one_wherever_it_can_be_delivered_or_allowed(site):
    web, vi = site.first, "vi@example.test"
    path = path_for(site, vi)
    assert "scam" not in web.request(path).text
    hold(web.state_dir, vi, rule="deception")
    assert "It shows signs of a scam." in web.request(path).text
    for page in ("senders", "settings"):
        assert "signs of a scam always counts as spam" in web.request(path + page).text
    raw = linked("www.paypal.com", "https://thistle.example")
    path = path_for(site, "wyn@junk.test")
    told = after(web, f"{path}spam/{web.take(raw, recipients=['wyn@junk.test'])}")
    assert "will be marked as spam. It shows signs of a scam. For help" in told


def test_a_failed_delivery_says_that_its_sender_was_allowed(site):
    web, xia = site.first, "xia@example.test"
    page = f"{path_for(site, xia)}held/{hold(web.state_dir, xia)}"
    site.sink.script = {"RCPT": b"450 4.2.0 Later"}
    try:
        plain, allowing = (after(web, f"{page}/{deed}") for deed in ("release", "allow"))
    finally:
        site.sink.script = {}
    assert "still held" in plain and "allowed senders" not in plain
    assert "still held" in allowing and "shop@example.org is on your list of allowed senders" in allowing


@pytest.mark.parametrize("sender", ["0.0.0.0/0", ".com", "example.test", "gmail.com"])
def test_a_wide_entry_is_asked_about(site, sender):
    mo = "mo@example.test"
    web, path = site.first, f"{path_for(site, mo)}senders"
    question = after(web, path, action="block", sender=sender)
    assert "Are you sure?" in question and ("colleagues" in question) == (sender == "example.test")
    assert listed_entries(admin(site.config), mo) == []
    assert "list of blocked senders" in after(web, path, action="block", sender=sender, sure="")
    assert all("off your list" in after(web, f"{path}/remove", sender=sender) for _ in range(2))


@pytest.mark.parametrize("deed", ["release", "allow"])
def test_a_double_tap_delivers_once_and_says_so_twice(site, deed):
    web, address = site.first, f"{deed}@example.test"
    wait_until_shared(site, mail_id := hold(web.state_dir, address, "other@example.test"))
    page = f"{path_for(site, address)}held/{mail_id}"
    with ThreadPoolExecutor(2) as taps:
        assert all("on its way" in told for told in taps.map(after, [web] * 2, [f"{page}/{deed}"] * 2))
    assert len(sent_to(site, address)) == 1
    assert "delivered to you already" in web.request(web.request(page).headers["Location"]).text
    assert web.submit(f"{path_for(site, 'ned@example.test')}held/{mail_id}/release").status == 404


def test_the_console_does_not_wait_behind_users(site):
    web, quin, go_on = site.first, "quin@example.test", threading.Event()
    page = f"{path_for(site, quin)}held/{hold(web.state_dir, quin)}/release"
    taps = [http.client.HTTPConnection("127.0.0.1", web.http, timeout=60) for _ in range(12)]
    site.sink.script = {"RCPT": lambda _: go_on.wait(60) and None}
    try:
        for tap in taps:
            tap.request("POST", page)
        assert [web.request("/sign-in").status for _ in range(2)] == [200, 200]
        assert select.select([tap.sock for tap in taps], [], [], 0)[0] == []
    finally:
        site.sink.script = {}
        go_on.set()
    assert {tap.getresponse().status for tap in taps} == {303} and len(sent_to(site, quin)) == 1
    for tap in taps:
        tap.close()


def test_of_several_messages_those_that_failed_are_counted(site):
    web, ray = site.first, "ray@example.test"
    ids = [hold(web.state_dir, ray, rule=rule) for rule in ("virus", "score")]
    form = "application/x-www-form-urlencoded"
    answer = web.request(
        f"{path_for(site, ray)}selected/release", "POST", "id=" + "&id=".join(ids), Content_Type=form
    )
    page = web.request(answer.headers["Location"]).text
    assert "1 message is on its way" in page and "did not work for 1 other" in page
    assert held_for(site, ray) == ids[:1]


def test_one_links_requests_are_limited_and_nobody_elses(site):
    web, page = site.second, f"{path_for(site, 'olly@example.test')}senders"
    # The count may start afresh once meanwhile.
    answers = (web.request(page) for _ in range(2 * MOST_A_MINUTE + 1))
    assert next(answer for answer in answers if answer.status != 200).headers["Retry-After"] == "60"
    assert web.request(path_for(site, "pia@example.test")).status == 200


def test_the_digest_comes_from_its_timer_through_postfix(tmp_path):
    settings = {
        "server": {"local_domains": ["example.test"]},
        "self_service": {"url": "https://filter.example.test", "organisation": "Harbour Trust"},
    }
    state = Site(tmp_path / "site", **settings).state
    hold(state, ANN, subject="Your order", at=time.time() - 1.1 * DAY_SECONDS)
    with (
        Sink() as sink,
        Postfix(sink.port) as postfix,
        WebDaemon(tmp_path / "web", config=settings, relay=postfix.port, state_dir=state) as web,
    ):
        [digest] = sink.wait_for(1)
        assert b"(Postfix)" in digest.data and b"Harbour Trust spam filter" in digest.data
        page = re.search(r'(/my/[^"]+/held/\w+)"', body(digest, "html"))[1]
        assert "Your order" in web.request(page).text and "on its way" in after(web, f"{page}/release")
        assert b"Subject: Your order" in sink.wait_for(2)[1].data


def test_the_proxy_gives_nothing_but_the_users_pages(site, phone):
    for path in ("/", "/sign-in", "/metrics", "/api/v1/verdicts", "/my/..%2fmetrics"):
        phone.get(site.public + path)
        assert "404 Not Found" in text(phone), path


def test_a_link_is_nothing_to_the_console_and_a_session_nothing_to_a_page(site):
    web, path = site.first, path_for(site, "di@example.test")
    token = path.split("/")[2]
    assert web.request(path).status == site.second.request(path.rstrip("/")).status == 200
    assert "Set-Cookie" not in web.request(path).headers and token not in web.log
    assert web.request("/api/v1/verdicts", Authorization=f"Bearer {token}").status == 401
    assert web.request(f"/sign-in?token={token}").status == 401
    name, expires, mac = token.split(".")
    other = path_for(site, "ed@example.test").split("/")[2].split(".")[0]
    cookie = web.sign_in()[0]
    for wrong in (
        f"{other}.{expires}.{mac}",
        f"{name}.{expires}0.{mac}",
        token[:-1],
        "..",
        "%C3%A9.1.2",
        "x",
    ):
        assert web.request(f"/my/{wrong}/", Cookie=cookie).status == 403, wrong


def test_opening_changes_nothing_and_what_is_not_theirs_is_closed(site):
    web, fay, state = site.first, "fay@example.test", site.first.state_dir
    path, own = path_for(site, fay), hold(state, fay, subject="<script>x</script>")
    closed = {hold(state, fay, rule=rule): 403 for rule in ("virus", "rule:coins")}
    closed[hold(state, "gil@example.test", subject="Gil's")] = 404
    deeds, before = ("release", "allow", "delete", "block", "restore"), held_for(site, "")
    page = web.request(path).text
    assert "&lt;script&gt;" in page and "<script>" not in page and "Gil" not in page
    for deed in deeds:
        assert web.request(f"{path}held/{own}/{deed}").status == 405
    for mail_id, status in closed.items():
        answers = [web.submit(f"{path}held/{mail_id}/{deed}") for deed in deeds]
        answers += [web.submit(f"{path}selected/{deed}", id=mail_id) for deed in ("release", "delete")]
        answers.append(web.request(f"{path}held/{mail_id}/frame?section=0"))
        summary = web.request(f"{path}held/{mail_id}").text
        assert "Number" not in summary and ("Only your mail administrator" in summary) == (status == 403)
        assert {answer.status for answer in answers} == {status}
    assert web.submit(f"{path}settings", filtering="all").status == 400
    refused = web.submit(f"{path}senders", action="block", sender="a b").text
    assert web.submit(f"{path}senders", action="block", sender="a@x.example, b@y.example").status == 400
    assert "Type one mail address" in refused and 'value="a b"' in refused
    assert (held_for(site, ""), listed_entries(admin(site.config), fay), sent_to(site, fay)) == (
        before,
        [],
        [],
    )

    site.sink.script = {"RCPT": b"450 4.2.0 Later"}
    answer = web.submit(f"{path}held/{own}/release")
    site.sink.script = {}
    assert (
        "still held" in answer.text
        and "450" not in answer.text.replace(path, "")
        and own in held_for(site, fay)
    )


def test_an_expired_or_revoked_link_can_only_have_a_new_one_sent(site):
    web, hal = site.second, "hal@example.test"
    with patch("time.time", return_value=time.time() - 15 * DAY_SECONDS):
        old = path_for(site, hal)
    assert "Send me a new link" in web.request(old).text
    assert web.submit(f"{old}settings", filtering="none").status == 403
    site.sink.script = {"RCPT": b"550 5.1.1 Unknown"}
    failures = [after(web, f"{old}renew") for _ in range(2)]
    site.sink.script = {}
    assert all("No new link could be sent" in told for told in failures) and sent_to(site, hal) == []
    assert "has been sent" in after(web, f"{old}renew")
    assert "within the last hour" in after(site.first, f"{old}renew")
    [notice] = sent_to(site, hal)
    assert not JARGON.search(body(notice))
    assert web.request(revoked := re.search(r"/my/\S+", body(notice))[0]).status == 200
    web.run("users", "revoke", hal)
    assert "Send me a new link" in web.request(revoked).text and "has been sent" in after(
        web, f"{revoked}renew"
    )
    assert web.request(re.search(r"/my/\S+", body(sent_to(site, hal)[1]))[0]).status == 200
    assert web.request(revoked).status == web.submit(f"{revoked}settings", filtering="none").status == 403
