"""Campaigns in the console, the API and the commands, on a site that has granted no access for recalls."""

import json
import re

import pytest

from mailguard.config import load_config
from mailguard.core.errors import MailguardError
from tests.support.http import WebDaemon
from tests.support.near_copies import campaign_copy
from tests.support.network import wait_until

CONFIG = {
    "filter": {"starter": False, "quarantine_above": 0.99},
    "people": {"deny": ["held.example"]},
    "rules": [{"name": "review", "sender": "*@ruled.example", "action": "quarantine"}],
}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    # The commands release mail too, and read only the file.
    with WebDaemon(folder, config={**CONFIG, "server": {"maildir": str(folder / "Maildir")}}) as daemon:
        yield daemon


def take(web, topic, count):
    return [
        web.take(campaign_copy(topic, n), recipients=[f"user{n % 3}+{n}@example.test"]) for n in range(count)
    ]


def click(web, mail_id, label):
    cookie, csrf = web.sign_in()
    answer, pages = web.submit(f"/campaigns/{mail_id}/judge?days=7", cookie, csrf=csrf, label=label), []
    page = answer.headers["Location"]
    wait_until(
        lambda: pages.append(web.request(page, Cookie=cookie).text) or "Still working" not in pages[-1]
    )
    return pages[-1]


def test_large_unjudged_ones_come_first_and_one_click_judges_all_copies(web):
    small, large = take(web, 1, 2), take(web, 2, 5)
    web.api(f"/verdicts/{small[0]}/learn?label=spam&user=user0@example.test", "POST")
    listed = [json.loads(line) for line in web.run("campaigns", "list", "--json").stdout.splitlines()]
    assert listed == web.api("/campaigns").json
    assert [(c["id"], c["size"], c["recipients"], c["standing"], c["spam_reports"]) for c in listed] == [
        (large[0], 5, 3, "unjudged", []),
        (small[0], 2, 2, "marked", ["user0@example.test"]),
    ]
    page = click(web, large[0], "spam")
    assert "Learned 5 copies as spam. Later copies will be spam" in page
    assert re.findall(r'href="/campaigns/(\w+)"', page) == [small[0], large[0]]
    assert "Offer &lt;b&gt;2" in page and "Offer <b>" not in page and "Move to Junk" not in page
    assert {web.api(f"/verdicts/{mail_id}").json["taught"] for mail_id in large} == {"spam"}


def test_not_spam_delivers_what_was_held_as_spam_but_not_what_a_rule_holds(web):
    senders = "a@plain.example", "a@held.example", "a@ruled.example"
    ids = [web.take(campaign_copy(3, n, sender), sender=sender) for n, sender in enumerate(senders)]
    assert "Learned 3 copies as spam" in (page := click(web, ids[0], "spam")) and "2 still held" in page
    said = web.run("campaigns", "judge", ids[1], "ham").stdout.decode()
    assert "3 copies as not spam.\nDelivered 1 that had been held.\n1 still held" in said
    assert [held["id"] for held in web.api("/quarantine").json] == [ids[2]]
    assert web.api(f"/campaigns/{ids[0]}").json["standing"] == "ham"
    refusal = web.api(f"/campaigns/{ids[0]}/recall", "POST")
    assert refusal.status == 409 and "not to be spam" in refusal.text
    assert "Later copies will be spam" in click(web, ids[0], "spam")


def test_a_users_not_spam_is_not_hidden_by_the_click(web):
    ids = take(web, 4, 2)
    web.api(f"/verdicts/{ids[1]}/learn?label=ham&user=user1@example.test", "POST")
    assert "a copy is still taught as not spam" in click(web, ids[0], "spam")


def test_mistakes_are_named(web):
    [mail_id] = take(web, 5, 1)
    assert b"setup dovecot --mode recall" in web.run("campaigns", "recall", mail_id, succeed=False).stderr
    assert web.api("/campaigns/nothing").status == 404
    assert web.api("/campaigns?days=0").status == 400
    assert web.api(f"/campaigns/{mail_id}/recall?dry_run=yes", "POST").status == 400


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("automatic: true", "needs imap or doveadm"),
        ("imap: 'mail.example:993'", "password_file"),
        ("imap: 'mail.example:143', password_file: /p, tls: none", "in the clear"),
        ("imap: 'a.example:1', doveadm: 'a.example:2'", "not both"),
        ("mailbox: everybody", "expected {user}"),
    ],
)
def test_access_that_could_not_work_is_refused(tmp_path, settings, problem):
    (file := tmp_path / "mailguard.yaml").write_text(f"recall: {{{settings}}}")
    with pytest.raises(MailguardError, match=re.escape(problem)):
        load_config(file)
