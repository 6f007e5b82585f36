"""Two hosts on PostgreSQL. Users reach the second through nginx, which passes on only their pages."""

import contextlib
import re
import time
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from mailguard.config import load_config
from mailguard.delivery.mailings import DAY_SECONDS, open_mailings
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import Sharer
from mailguard.services.choices import all_preferences
from mailguard.services.links import make_link
from mailguard.services.senders import listed_entries
from mailguard.store.preferences import Preference
from tests.console.test_quarantine_digest import body
from tests.console.web.test_browser import find, press, sees, text
from tests.support.actors import admin
from tests.support.browser import chromium, emulate
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message, sample
from tests.support.network import free_port, wait_until
from tests.support.nginx import tls_proxy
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
        "people": {"recipients": {"example.test": {"quarantine_above": 0.9}}},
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
        emulate(browser, 360, 740)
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


def go(phone, label, wanted):
    phone.find_element("link text", label).click()
    sees(phone, wanted)
    assert phone.execute_script("return document.documentElement.scrollWidth") <= 360


def test_from_the_digest_to_the_inbox_on_a_phone(site, phone):
    wait_until_shared(site, site.first.take(HELD_HTML, recipients=[ANN, "secret@example.test"]))
    phone.get(re.search(r"https://\S+", site.digest)[0])
    sees(phone, "Held for you: 2")
    assert min(button.size["height"] for button in find(phone, "button")) >= 44
    go(phone, "In HTML", "The message")
    assert "secret" not in phone.page_source
    phone.switch_to.frame(0)
    sees(phone, "Laid out")
    phone.switch_to.default_content()
    press(phone, "Delete and block sender")
    sees(phone, "its sender is now blocked")
    go(phone, "Your order", "Number")
    press(phone, "Release and allow sender")
    sees(phone, "Nothing is held for you")
    assert [b"Number" in one.data for one in sent_to(site, ANN)] == [False, True]
    assert len(held_for(site, "secret@example.test")) == 1

    go(phone, "Senders", "shop@example.org")
    press(phone, "Remove")
    sees(phone, "off your list")
    find(phone, "input")[0].send_keys(" Far.Example ")
    press(phone, "Block")
    sees(phone, "The sender is blocked")
    entries = [(one.sender, one.action) for one in listed_entries(admin(site.config), ANN)]
    assert entries == [("far.example", "block"), ("shop@example.org", "allow")]
    assert phone.get_cookies() == [] and phone.get_log("browser") == []


def test_what_was_filed_and_turning_the_filter_off(site, phone):
    cy = "cy@junk.test"
    site.first.take(sample("spam", 901), recipients=["other@junk.test"])
    mail_id = site.first.take(sample("spam", 900), recipients=["Cy+x@junk.test"])
    phone.get(site.public + path_for(site, cy))
    go(phone, "Filed as spam", "Junk folder")
    assert len(find(phone, ".mail li")) == 1
    assert site.second.submit(f"{path_for(site, 'other@junk.test')}spam/{mail_id}").status == 404
    press(phone, "Not spam")
    sees(phone, "has learned")
    assert [one["user"] for one in site.first.api(f"/verdicts/{mail_id}").json["lessons"]] == [cy]

    go(phone, "Settings", "Stricter")
    for choice in ("[value=none]", "[name=digest]"):
        find(phone, choice)[0].click()
    press(phone, "Save")
    sees(phone, "Saved")
    assert all_preferences(admin(site.config)) == {cy: Preference("none", False)}
    wait_until(
        lambda: cy in (site.first.state_dir / "snapshot/manifest.json").read_text().partition("filtering")[2]
    )
    site.first.take(sample("spam", 902), recipients=[cy])
    assert b"X-Mailguard: ham" in site.sink.messages[-1].data and b"unfiltered" in site.sink.messages[-1].data

    site.first.run("forget", "--user", cy, "--all")
    phone.refresh()
    sees(phone, "withdrawn")
    assert all_preferences(admin(site.config)) == {}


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
    deeds, before = ("release", "allow", "delete", "block"), held_for(site, "")
    page = web.request(path).text
    assert "&lt;script&gt;" in page and "<script" not in page and "Gil" not in page
    for deed in deeds:
        assert web.request(f"{path}held/{own}/{deed}").status == 405
    for mail_id, status in closed.items():
        answers = [web.submit(f"{path}held/{mail_id}/{deed}") for deed in deeds]
        answers += [web.request(f"{path}held/{mail_id}{rest}") for rest in ("", "/frame?section=0")]
        assert {answer.status for answer in answers} == {status}
    assert web.submit(f"{path}settings", filtering="all").status == 400
    assert "expected a mail address" in web.submit(f"{path}senders/block", sender="a b").text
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


def test_an_expired_link_can_only_have_a_new_one_sent(site):
    web, hal = site.second, "hal@example.test"
    with patch("time.time", return_value=time.time() - 15 * DAY_SECONDS):
        old = path_for(site, hal)
    assert "expired" in web.request(old).text and web.submit(f"{old}settings", filtering="none").status == 403
    assert sent_to(site, hal) == []
    assert [host.submit(f"{old}renew").status for host in (web, site.first)] == [200, 200]
    [notice] = sent_to(site, hal)
    assert web.request(new := re.search(r"/my/\S+", body(notice))[0]).status == 200
    web.run("users", "revoke", hal)
    assert web.request(new).status == web.submit(f"{old}renew").status == 403
