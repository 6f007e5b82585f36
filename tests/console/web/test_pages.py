import io
import re

import pytest
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from mailguard.store.inspection import look_up
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port, wait_until
from tests.support.site import Site
from tests.support.smtp import send

CONFIG = {"filter": {"quarantine_above": 0.99}, "limits": {"message_bytes": 1_000_000}}


def test_teaching_held_mail_as_ham_says_that_it_is_still_held(web):
    cookie, csrf = web.sign_in()
    for raw, is_held in ((message(GTUBE), True), (message(), False)):
        taught = web.submit(f"/messages/{web.take(raw)}/teach", cookie, csrf=csrf, label="ham")
        page = web.request(taught.headers["Location"], Cookie=taught.headers["Set-Cookie"].partition(";")[0])
        assert "Learned as not spam" in page.text and ("still held" in page.text) == is_held


def test_overview_and_held_mail_are_shown_while_the_database_is_down(tmp_path):
    store = {"url": f"postgresql://mailguard:hunter2@127.0.0.1:{free_port()}/mail"}
    with WebDaemon(tmp_path, config={**CONFIG, "store": store}) as web:
        send(web.port, message(GTUBE, "Hold me"))
        cookie, _ = web.sign_in()
        overview = web.request("/", Cookie=cookie)
        held = web.request(f"/messages/{web.api('/quarantine').json[0]['id']}", Cookie=cookie)
    assert (overview.status, held.status) == (200, 200) and "Hold me" in held.text
    assert "the history cannot be read" in overview.text and "In quarantine" in overview.text
    assert "hunter2" not in overview.text


def test_the_overview_says_where_lessons_came_from_and_what_to_do(tmp_path):
    with WebDaemon(tmp_path, config={"filter": {"min_lessons": 500}}) as web:
        site = Site(tmp_path / "site", state_dir=str(web.state_dir))
        site.teach(("spam", message()), user="ann@example.test", teacher="<b>", presumed=True)
        page = web.request("/", Cookie=web.sign_in()[0]).text
        assert web.api("/stats").json["users_spam"] == 1
    assert "&lt;b&gt;" in page and "Presumed" in page and "of the users\u2019 1 spam" in page
    assert "Have a second user sort some mail" in page


def test_empty_pages_say_so(tmp_path):
    with WebDaemon(tmp_path) as web:
        cookie, _ = web.sign_in()
        for path, words in (
            ("/", "No mail has come"),
            ("/history", "The history is empty"),
            ("/unsure", "Nothing to judge"),
            ("/words", "Nothing has been learned"),
        ):
            assert words in web.request(path, Cookie=cookie).text


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 400, "a picture"),
        (b"name,price\r\ntea,3\r\n", 400, "not mail"),
        (message("x" * 1_100_000), 413, "limits.message_bytes"),
        (message("x" * 3_000_000), 413, "limits.message_bytes"),
        (message("words " * 100_000), 200, "The file one"),
        (message("Claim your casino prize."), 200, "The starter gave +"),
    ],
    ids=["picture", "table", "too large", "far too large", "large", "starter"],
)
def test_the_test_page_names_what_is_wrong_with_a_file(web, content, status, words):
    cookie, csrf = web.sign_in()
    boundary, body = encode_multipart({"csrf": csrf, "file": FileStorage(io.BytesIO(content), "one")})
    answer = web.request(
        "/test", "POST", body, Cookie=cookie, Content_Type=f"multipart/form-data; boundary={boundary}"
    )
    assert answer.status == status and words in answer.text and "<textarea" in answer.text


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("http://casino.test/pills", {"url:casino", "casino", "pills"}),
        ("Re: casino", {"re", "casino"}),
        ("mailto:casino", {"mailto", "casino"}),
        ("Subject: casino", {"subject:casino"}),
        ("message-id:org", {"message-id:org"}),
    ],
)
def test_only_a_fields_name_is_taken_for_one(tmp_path, typed, wanted):
    assert wanted <= {found.word for found in look_up(Site(tmp_path).trained(2).config, [typed])}


def test_mail_refused_for_its_size_is_found_by_its_subject_and_counted(web):
    def counted():
        return int(re.search(r"Messages</span><b>(\d+)", web.request("/", Cookie=web.sign_in()[0]).text)[1])

    before = counted()
    assert send(web.port, message(("x" * 70 + "\n") * 20_000, "Holiday photos")).startswith("552")
    [entry] = wait_until(lambda: web.api("/verdicts?q=holiday+photos").json)
    assert (entry["subject"], entry["author"], counted()) == (
        "Holiday photos",
        "sender@example.org",
        before + 1,
    )
