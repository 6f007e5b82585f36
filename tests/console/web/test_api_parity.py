"""What the console's pages do, through the API; and the audit log through every way in."""

import pytest

from mailguard.services import links
from mailguard.store.throttle import accounts
from mailguard.store.throttle.table import open_throttle
from tests.support.command import json_lines
from tests.support.held import hold
from tests.support.mail import message, sample

ANN, URL = "ann@example.test", "https://filter.example.test"
CONFIG = {
    "rules": [{"name": "coins", "subject": "bitcoin", "action": "spam"}],
    "outbound": {"suspend_after_spam": 1},
    "self_service": {"url": URL},
}


def test_senders(web):
    where = "/senders?sender=192.0.2.0/24"
    added = web.api(f"{where}&action=block", "POST").json
    own = web.api(f"/senders?sender=Pal@example.org&action=allow&user={ANN}", "POST").json
    assert (own["sender"], own["action"], own["user"]) == ("pal@example.org", "allow", ANN)
    assert web.api("/senders?q=192.0").json == [added] and web.api(f"/senders?user={ANN}").json == [own]
    assert web.api(where, "DELETE").json == added and web.api(where, "DELETE").status == 404
    for bad in (where, "/senders?sender=a+b&action=block", f"{where}&action=block&user=@"):
        assert web.api(bad, "POST").status == 400


def test_release_and_allow(web):
    mail_id = hold(web.state_dir, ANN, author="shop@fine.example")
    assert web.api(f"/quarantine/{mail_id}/release?allow=true", "POST").json["warning"] == ""
    assert [entry["action"] for entry in web.api("/senders?q=shop@fine.example").json] == ["allow"]


def test_outgoing_logins(web):
    with open_throttle(web.administrator().config) as table, table.writing():
        accounts.count_spam(table, "carl", "", 1)
    assert [(found["login"], found["state"]) for found in web.api("/outbound").json] == [
        ("carl", "suspended")
    ]
    assert [web.api("/outbound/resume?login=carl", "POST").status for _ in range(2)] == [200, 404]
    assert web.api("/outbound").json == []


def test_users_choices_and_links(web):
    for bad in ("language=xx", "time_zone=Nowhere"):
        assert web.api(f"/users/{ANN}?{bad}", "PATCH").status == 400
    web.api(f"/users/{ANN}?digest=false", "PATCH")
    chosen = web.api(f"/users/{ANN}?filtering=stricter", "PATCH").json
    assert chosen == {"user": ANN, "filtering": "stricter", "digest": False, "language": "", "time_zone": ""}
    assert chosen == web.api(f"/users/{ANN}").json
    assert web.api("/users").json == [chosen]
    page = web.api(f"/users/{ANN}/link", "POST").json["url"].removeprefix(URL)
    assert web.request(page).status == 200
    assert web.api(f"/users/{ANN}/link", "DELETE").json == {"had_links": True}
    assert web.request(page).status != 200


def test_rules_report_and_text(web):
    mail_id = web.take(message("Buy some today.", "bitcoin"))
    [rule] = web.api("/rules").json
    assert (rule["name"], rule["action"], rule["matched"], rule["decided"]) == ("coins", "spam", 1, 1)
    for draft in (
        "{name: no, text: today, action: reject}",
        '{"name":"no","text":"today","action":"reject"}',
    ):
        [change] = web.api("/rules/test", "POST", draft).json["changes"]
        assert (change["id"], change["after"]["action"]) == (mail_id, "reject")
    assert web.api("/rules/test", "POST", "{name: no}").status == 400
    assert web.api("/report?days=1").json["figures"]["catches"] == {"rule:coins": 1}
    assert sum(web.api("/trends").json["volume"]["spam"]) == 1
    passages = web.api(f"/verdicts/{mail_id}/text").json
    assert "Buy some today." in ["".join(piece["word"] for piece in found["pieces"]) for found in passages]
    assert [found["id"] for found in web.api("/verdicts?untaught=true").json] == [mail_id]
    web.api(f"/verdicts/{mail_id}/learn?label=spam", "POST")
    assert web.api("/verdicts?untaught=true").json == []


def test_words(web):
    first, *_, last = web.api("/words").json
    assert first["probability"] > 0.5 > last["probability"]
    assert web.api("/words?q=neverseen").json[0]["spam"] == 0 and web.api("/words?q=%00").status == 400


@pytest.mark.parametrize("way", ["command", "console", "api", "own-page"])
def test_a_reading_shows_in_the_log_by_every_way(web, way):
    mail_id, (cookie, _) = hold(web.state_dir, ANN), web.sign_in()
    match way:
        case "command":
            web.run("quarantine", "show", mail_id)
        case "console":
            web.request(f"/messages/{mail_id}", Cookie=cookie)
        case "api":
            web.api(f"/quarantine/{mail_id}")
        case _:
            web.request(f"{links.link_for(web.administrator(), ANN).removeprefix(URL)}held/{mail_id}")
    [entry] = web.api(f"/audit?message={mail_id}").json
    assert (entry["action"], entry["via"], entry["users"]) == ("read", way, [ANN])
    assert f"/messages/{mail_id}" in web.request("/audit?action=read", Cookie=cookie).text


def test_the_commands_are_recorded_and_show_the_log(web, tmp_path):
    web.run("train", "--spam", "-", stdin=sample("spam", 900))
    web.run("export", tmp_path / "export")
    web.run("import", tmp_path / "export")
    web.run("backup", tmp_path / "backup")
    web.run("restore", "--replace", tmp_path / "backup")
    web.run("dkim", "keygen", "example.test")
    printed = json_lines("audit", "--limit", "7", "--state-dir", web.state_dir)
    assert printed == web.api("/audit?limit=7").json
    actions = ["learn", "export", "import", "backup", "restore", "add-key", "add-key"]
    assert [(entry["action"], entry["via"]) for entry in printed[::-1]] == [
        (act, "command") for act in actions
    ]
