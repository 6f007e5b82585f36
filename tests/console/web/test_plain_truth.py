"""A message's page says what happened, and the page after a click says what will."""

import re
import threading
from html import unescape

import pytest

from mailguard.console.web import jobs
from mailguard.console.web.story import endings
from mailguard.records.history.reasons import Reasons
from mailguard.services import history, operators
from tests.support.campaigns import letter
from tests.support.deception import linked
from tests.support.held import hold
from tests.support.mail import message, sample

ANN = "ann@example.test"
CONFIG = {
    "people": {
        "deny": ["pest.example"],
        "allow": ["pal@fine.example"],
        "authentication_servers": ["mx.test"],
    },
    "protect": {"domains": ["example.test"]},
    "rules": [{"name": "review", "subject": "wire transfer", "action": "quarantine"}],
}
FALSE_LINK = linked("https://www.paypal.com/", "https://evil.example/")


class Visitor:
    """Keeps its cookie, and follows a redirect."""

    def __init__(self, web, operator=None):
        self.web, (self.cookie, self.csrf) = web, web.sign_in(operator)

    def get(self, path):
        self.path = path
        return self._read(self.web.request(path, Cookie=self.cookie))

    def post(self, path, **fields):
        return self._read(self.web.submit(path, self.cookie, **{"csrf": self.csrf, **fields}))

    def undo_form(self):
        form = re.search(r'<form class="notice good".*?</form>', self.html, re.S)[0]
        return {name: unescape(value) for name, value in re.findall(r'name="(\w+)" value="(.*?)"', form)}

    def _read(self, answer):
        self.cookie = answer.headers.get("Set-Cookie", self.cookie).partition(";")[0]
        if answer.status == 303:
            return self.get(answer.headers["Location"])
        self.html = answer.text
        return " ".join(unescape(re.sub("<.*?>", "", answer.text, flags=re.S)).split())


@pytest.fixture
def admin(web):
    return Visitor(web)


def take(web, raw):
    return web.take(raw, recipients=[ANN])


@pytest.mark.parametrize(
    ("raw", "opening"),
    [
        (
            sample("ham", 901),
            f"Let through, so it should be in the inbox of {ANN}. Its words are like those of good",
        ),
        (
            FALSE_LINK,
            f"probably in the Junk folder of {ANN}. A link shows www.paypal.com, but leads to evil.example.",
        ),
        (message("Now.", "wire transfer"), f"so it has not reached {ANN}. The rule “review”"),
    ],
    ids=["good", "deceptive", "held"],
)
def test_a_page_opens_with_what_happened(web, admin, raw, opening):
    page = admin.get(f"/messages/{take(web, raw)}")
    assert page.index(opening) < page.index("on a scale from 0") < page.index("What the outcomes mean")
    assert "If it came today" in page and (raw != FALSE_LINK or "built-in knowledge, gives " in page)


def test_what_the_filter_read_has_no_blank_lines():
    [stretch] = Reasons([(b"body", b"one\n \n\n\t\n two")], b"").stretches()
    assert "".join(piece.word for piece in stretch.pieces) == "one\ntwo"


@pytest.mark.parametrize(
    ("raw", "news", "link"),
    [
        (
            letter("Hello.", "a@pest.example"),
            "marked as spam. The block list of the site has pest.example",
            "/senders?q=pest.example",
        ),
        (message("Today.", "wire transfer"), "held. The rule “review”", "/rules#live"),
        (FALSE_LINK, "marked as spam. It shows signs of deception", "/senders"),
    ],
    ids=["list", "rule", "deception"],
)
def test_not_spam_says_what_still_decides(web, admin, raw, news, link):
    mail_id = take(web, raw)
    assert f"But the next such message will be {news}" in admin.post(
        f"/messages/{mail_id}/teach", label="ham"
    )
    assert re.search(rf'notice bad.*href="{re.escape(link)}"', admin.html)
    assert f"But the next such message will be {news}" in admin.post(
        f"/campaigns/{mail_id}/judge", label="ham"
    )


def test_a_release_says_whom_to_ask(web):
    operators.add(web.administrator(), "help@example.test", "helpdesk")
    mail_id = take(web, message("Tomorrow.", "wire transfer"))
    page = Visitor(web, "help@example.test").post(f"/quarantine/{mail_id}/release")
    assert "But the next such message will be held" in page and "Ask an administrator" in page


def test_entries_that_change_nothing_say_so(web, admin):
    page = admin.post("/senders", sender="pal@fine.example", operation="block")
    assert "will be delivered. The allow list of the site has pal@fine.example" in page
    take(web, letter("The agenda of the meeting.", "kim@unsigned.example"))
    page = admin.post("/senders", sender="kim@unsigned.example", operation="allow")
    assert "nothing proves that it comes from them" in page
    assert b"The allow list of the site has" in web.run("senders", "block", "pal@fine.example").stderr


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"sender": "0.0.0.0/0"}, "very large network"),
        ({"sender": ".com"}, "every domain with that ending"),
        ({"sender": "example.test"}, "your own domain"),
        ({"sender": "gmail.com"}, "anybody can get one"),
        ({"user": "other.example"}, "cannot be for a domain"),
        ({"user": "example.test", "sure": "1"}, "is a domain"),
        ({"sender": "a@one.example <b@two.example>"}, "more than one address"),
        ({"sender": "no such thing"}, "expected"),
        ({"operation": ""}, "Choose whether"),
    ],
)
def test_a_slip_adds_nothing_and_keeps_the_form(web, admin, fields, said):
    before, fields = web.api("/senders").json, {"sender": "x@shop.example", "operation": "block"} | fields
    assert said in admin.post("/senders", **fields) and web.api("/senders").json == before
    assert f'name="sender" value="{fields["sender"]}" placeholder' in unescape(admin.html)


def test_a_wide_entry_can_be_confirmed(admin):
    assert "Blocked .xyz" in admin.post("/senders", sender=".xyz", operation="block", sure="1")


def test_undo_stays_in_the_queue_and_spares_a_later_lesson(web, admin):
    mail_id = take(web, message("plain text", "Judged twice"))
    admin.post(f"/messages/{mail_id}/teach", label="spam", queue="1")
    page = admin.post(f"/messages/{mail_id}/undo", **admin.undo_form())
    assert admin.path.startswith("/unsure") and "Judged twice" in page and "no longer taught" in page
    admin.post(f"/messages/{mail_id}/teach", label="spam")
    old_tab = admin.undo_form()
    admin.post(f"/messages/{mail_id}/teach", label="ham")
    for path in "undo", "forget":
        assert "Nothing was changed" in admin.post(f"/messages/{mail_id}/{path}", **old_tab)
    assert web.api(f"/verdicts/{mail_id}").json["taught"] == "ham"


def test_cutoffs_are_tried_on_the_page_in_the_api_and_by_command(web, admin):
    mail_id = take(web, sample("spam", 950))
    web.api(f"/verdicts/{mail_id}/learn?label=ham", "POST")
    page = admin.post("/rules", ham_below="0.3", spam_above="0.9", quarantine_above="0.9", reject_above="")
    tried = web.api("/cutoffs/test?quarantine_above=0.9", "POST").json
    assert (mail_id, "ham") in [(change["id"], change["taught"]) for change in tried["changes"]]
    count = f"{len(tried['changes'])} of {tried['examined']} messages would have changed"
    assert count in page and "from marked as spam to held" in page and f"/messages/{mail_id}" in admin.html
    assert count in web.run("rules", "test", "--history", "--quarantine-above", "0.9").stdout.decode()
    for bad in "nan", "2", "0,5", "", "0.1":
        assert web.api(f"/cutoffs/test?ham_below=0.2&spam_above={bad}", "POST").status == 400
    assert "to be at most" in admin.post("/rules", spam_above="0.9", reject_above="0.55")
    assert 'value="0.55"' in admin.html


def test_work_that_a_restart_stopped_is_told_of_once(web, admin, monkeypatch):
    earlier_console, reached = jobs.Jobs(), threading.Event()

    def release_until_stopped(*_):
        reached.set()
        earlier_console.running(actor)[0].stopping.wait()
        return jobs.Release("", [], "", "", [])

    monkeypatch.setattr(jobs, "release", release_until_stopped)
    earlier_console.start(
        actor := web.administrator(), "release", [hold(web.state_dir, ANN) for _ in "12"], ""
    )
    reached.wait()
    assert not earlier_console.take_interrupted(actor)
    earlier_console.finish(30)
    assert "A restart of mailguard stopped your releasing" in admin.get("/quarantine")
    assert "A restart" not in admin.get("/quarantine")


def test_part_of_a_recipients_name_finds_held_mail(web, admin):
    hold(web.state_dir, "roberta.long@example.test", subject="For Roberta")
    assert "For Roberta" in admin.get("/quarantine?recipient=roberta")


def test_each_recipient_has_their_own_ending(web, admin):
    bob = "bob@example.test"
    mail_id = web.take(message("For two.", "wire transfer"), recipients=[ANN, bob])
    admin.post(f"/quarantine/{mail_id}/release", **{"for": ANN})
    admin.post(f"/quarantine/{mail_id}/delete")
    page = admin.get(f"/messages/{mail_id}")
    assert f"then released to {ANN}." in page and f"deleted, so it never reached {bob}." in page
    entry = history.entry(web.administrator(), mail_id)
    assert [ending.status for ending in endings(entry, {ANN})] == ["recalled", "deleted"]
