from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port
from tests.support.site import Site
from tests.support.smtp import send

CONFIG = {"filter": {"quarantine_above": 0.99}}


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
