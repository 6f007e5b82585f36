import json
import re
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from mailguard.records.quarantine.spool import Spool
from tests.support.command import json_lines, mailguard
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import free_port, wait_until
from tests.support.shared import need_root
from tests.support.sink import HANG_UP, Sink
from tests.support.smtp import Client, send, stuffed, verdict_of

HOLDING = {"filter": {"quarantine_above": 0.9, "subject_tag": "[SPAM]"}}
SPAM = message(f".dot\nGrüße {GTUBE}")
BOTH = ["ann@example.test", "bob@example.test"]


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def web(tmp_path, sink):
    lmtp = free_port()
    with WebDaemon(tmp_path, "--lmtp", f"127.0.0.1:{lmtp}", relay=sink.port, config=HOLDING) as web:
        web.lmtp = lmtp
        yield web


def held(web):
    lines = json_lines("quarantine", "list", "--state-dir", web.state_dir)
    return {line["id"]: line["recipients"] for line in lines}


def test_held_mail_survives_a_kill_and_is_released_whole(web, sink):
    mail, rcpt = b"MAIL FROM:<gr\xfc@example.org> BODY=8BITMIME", b"RCPT TO:<ann@example.test> NOTIFY=NEVER"
    with Client(web.port) as client:
        assert [client.ask(command)[0] for command in (mail, rcpt, "DATA")] == list("223")
        client.write(stuffed(SPAM))
        mail_id = re.fullmatch(r"250 2.0.0 Quarantined \(id (\w+)\)", client.reply())[1]
        assert client.send(message()).startswith("250")
    web.kill()
    assert len(sink.messages) == 1 and held(web) == {mail_id: ["ann@example.test"]}
    assert (web.state_dir / "quarantine" / mail_id).stat().st_mode & 0o077 == 0
    assert web.run("quarantine", "show", mail_id).stdout == SPAM
    web.run("quarantine", "release", mail_id)
    copy = sink.messages[1]
    assert (copy.mail, copy.rcpts, verdict_of(copy.data)) == (mail, [rcpt], "ham")
    assert copy.data.endswith(SPAM) and b"X-Spam-Flag" not in copy.data
    assert held(web) == {} and json_lines("stats", "--state-dir", web.state_dir)[0]["ham"] == 1


def test_root_releases_with_the_rights_of_the_service(web):
    need_root("to act for another user")
    mail_id = web.take(SPAM)
    web.stop()
    with tempfile.TemporaryDirectory() as name:
        state, closed = Path(name, "state"), Path(name, "closed")
        Path(name).chmod(0o755)
        closed.mkdir(0o700)
        shutil.copytree(web.state_dir, state)
        (state / "daemon.json").write_text(
            json.dumps({"http": "", "relay": "127.0.0.1:1", "maildir": str(closed)})
        )
        subprocess.run(["chown", "-R", "nobody", state], check=True)
        done = mailguard("quarantine", "release", mail_id, "--state-dir", state, succeed=False)
        assert f"{closed}/tmp: Permission denied" in done.stderr.decode()
        assert not list(closed.iterdir()) and Spool(state).has(mail_id)


def test_mail_that_cannot_be_stored_is_deferred(web, sink):
    (web.state_dir / "quarantine").touch()
    assert send(web.port, SPAM).startswith("451 4.3.0")
    assert not sink.messages and "status=deferred" in web.log


def test_failed_release_keeps_the_copy_for_those_not_reached(web, sink):
    mail_id = web.take(SPAM, recipients=BOTH)
    for script in ({"MAIL": b"451 4.3.0 Later"}, {".": b"554 5.7.1 No"}, {".": HANG_UP}):
        sink.script = script
        assert web.api(f"/quarantine/{mail_id}/release", "POST").status == 502
    assert held(web) == {mail_id: BOTH} and web.api("/stats").json["ham"] == 0
    sink.script = {"RCPT": lambda line: b"550 5.1.1 Unknown" if b"bob" in line else None}
    assert b"<bob@example.test>: 550" in web.run("quarantine", "release", mail_id, succeed=False).stderr
    assert held(web) == {mail_id: BOTH[1:]}
    sink.script = {}
    web.run("quarantine", "release", mail_id)
    assert [copy.rcpts for copy in sink.messages] == [[f"RCPT TO:<{one}>".encode()] for one in BOTH]


def test_releases_at_once_deliver_once(web, sink):
    mail_id = web.take(SPAM)
    sink.script = {".": lambda _: time.sleep(0.3)}
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: web.api(f"/quarantine/{mail_id}/release", "POST").status, range(4))
    assert sorted(answers) == [200, 404, 404, 404] and len(sink.messages) == 1


def test_release_passes_the_filter_again_but_its_header_opens_nothing_else(web, sink):
    mail_id = web.take(SPAM)
    web.run("quarantine", "release", mail_id, "--relay", f"lmtp:127.0.0.1:{web.lmtp}")
    [copy] = sink.messages
    assert verdict_of(copy.data) == "ham" and copy.data.endswith(SPAM) and held(web) == {}
    guessed = re.sub(rb"Release: \w+", b"Release: " + mail_id.encode(), copy.data)
    for forgery in (guessed, copy.data + b"More\r\n", SPAM):
        assert "Quarantined" in send(web.port, forgery)


def test_lmtp_holds_one_copy_for_those_who_want_it(web, sink):
    web.reload({**HOLDING, "people": {"recipients": {"cy@example.test": {"at_most": "deliver"}}}})
    with Client(web.lmtp, "LHLO") as client:
        replies = [client.send(SPAM, recipients=[*BOTH, "cy@example.test"]), client.reply(), client.reply()]
    assert ["Quarantined" in reply for reply in replies] == [True, True, False]
    assert list(held(web).values()) == [BOTH]
    assert [copy.rcpts for copy in sink.messages] == [[b"RCPT TO:<cy@example.test>"]]


def test_after_the_queue_a_rejection_becomes_quarantine(web, sink):
    web.reload({"filter": {"quarantine_above": 0.9, "reject_above": 0.99}})
    with Client(web.port) as client:
        assert client.send(SPAM).startswith("550")
        client.ask("EHLO after-queue.invalid")
        assert "Quarantined" in client.send(SPAM)
    assert len(held(web)) == 1 and not sink.messages


def test_old_mail_expires_with_a_line_in_the_log(web):
    young, spool = web.take(SPAM), Spool(web.state_dir)
    then = time.time() - 30.1 * 86400
    old = f"{int(then):08x}{'0' * 12}"
    spool.put(msgspec.structs.replace(spool.read(young)[0], id=old, held_at=then), SPAM)
    web.reload(HOLDING)
    web.wait_for_log(f"id={old} expired from the quarantine after 30 days")
    assert list(held(web)) == [young]


def test_another_hosts_mail_is_pointed_to(web):
    web.reload({**HOLDING, "server": {"hostname": "mx1"}})
    mail_id = web.take(SPAM)
    (web.state_dir / "quarantine" / mail_id).unlink()
    web.reload({**HOLDING, "server": {"hostname": "mx2"}})
    assert b"mx1 holds it" in web.run("quarantine", "release", mail_id, succeed=False).stderr


def test_damaged_file_hides_nothing_and_can_be_deleted(web):
    damaged, sound = web.take(SPAM), web.take(SPAM)
    (web.state_dir / "quarantine" / damaged).write_bytes(b"\xff[")
    assert list(held(web)) == [sound]
    assert (
        damaged.encode()
        in web.run(
            "doctor", "--listen", f"127.0.0.1:{web.port}", "--maildir", web.maildir, succeed=False
        ).stdout
    )
    web.run("quarantine", "delete", "../store.sqlite", damaged, succeed=False)
    assert Spool(web.state_dir).ids() == [sound]


def test_the_history_tells_of_a_partial_release_and_a_delete(web):
    mail_id = web.take(SPAM, recipients=BOTH)
    web.api(f"/quarantine/{mail_id}/release?recipient={BOTH[0]}", "POST")
    assert web.api(f"/verdicts/{mail_id}").json["status"] == "quarantined"
    web.api(f"/quarantine/{mail_id}", "DELETE")
    entry = web.api(f"/verdicts/{mail_id}").json
    assert [one["status"] for one in (entry, *entry["fates"])] == ["partial", "released", "deleted"]


def test_a_silent_next_hop_leaves_the_console_answering(web, sink):
    ids, go_on = [hold(web.state_dir, BOTH[0]) for _ in range(12)], threading.Event()
    sink.script = {"MAIL": lambda _: go_on.wait(90) and None}
    cookie, csrf = web.sign_in()
    with ThreadPoolExecutor(20) as pool:
        try:
            calls = [pool.submit(web.api, f"/quarantine/{one}/release", "POST") for one in ids[4:]]
            clicks = [
                pool.submit(web.submit, f"/quarantine/{one}/release", cookie, csrf=csrf)
                for one in ids[:4] * 3
            ]
            assert {click.result().status for click in clicks} == {303}
            assert web.request("/healthz?only=mail").status == web.request("/metrics").status == 200
            assert web.request("/quarantine", Cookie=cookie).text.count("Releasing: 0 of 1") == 4
        finally:
            go_on.set()
    released = [call.result().status for call in calls].count(200) + 4
    wait_until(lambda: len(Spool(web.state_dir).ids()) == len(ids) - released)
    assert len(sink.messages) == released


def test_commands_filter_and_allow(web, sink):
    theirs = hold(web.state_dir, "a@x.test", "b@x.test", "c@x.test", BOTH[0], subject="Your order")
    hold(web.state_dir, BOTH[1])
    assert BOTH[0].encode() in web.run("quarantine", "list", "order").stdout
    assert web.run("quarantine", "list", "--recipient", BOTH[0], "--ids").stdout.split() == [theirs.encode()]
    web.run("quarantine", "release", theirs, "--recipient", BOTH[0], "--allow")
    assert (
        web.run("senders", "list").stdout
        == b"allow  shop@example.org  for ann@example.test  (in the store)\n"
    )
    assert len(sink.messages) == 1 and web.run("quarantine", "list", "--count").stdout == b"2\n"
