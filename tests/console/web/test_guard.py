import contextlib
import os
import re
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mailguard.console.web import secret
from mailguard.console.web.guard import MOST_FAILURES
from mailguard.console.web.server import _application
from tests.support.command import mailguard
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.network import wait_until

CONFIG = {"filter": {"quarantine_above": 0.99}, "console": {"url": "https://filter.example.test"}}
OPEN = {"healthz", "metrics", "static"} | {
    f"sign_in.{view}"
    for view in ("by_secret", "offer_link", "by_link", "ask_for_link", "to_provider", "by_provider")
}


def test_every_other_route_needs_the_secret(web):
    closed = [rule for rule in _application().url_map.iter_rules() if rule.endpoint not in OPEN]
    assert len(closed) > 20
    for rule in closed:
        path = re.sub(r"<.*?>", "0" * 20, re.sub(r"<any.*?>", "delete", rule.rule))
        for method in rule.methods:
            assert web.request(path, method).status == 401, (method, path)


def test_secret_is_private_and_stays_out_of_the_log_and_the_link(web):
    assert (web.state_dir / "console-secret").stat().st_mode & 0o777 == 0o600
    assert web.run("console", "--secret").stdout.decode().strip() == web.secret
    link = web.run("console").stdout.decode().strip()
    assert link.startswith("https://filter.example.test/sign-in?") and web.secret not in link + web.log
    answer = web.request(f"/sign-in?{urlsplit(link).query}", Host="filter.example.test")
    assert answer.status == 303
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))


def test_a_link_works_once_whatever_happens_after(tmp_path):
    with WebDaemon(tmp_path) as web:
        used, spare = (web.run("console").stdout.decode().strip().removeprefix(web.url) for _ in range(2))
        assert [web.request(used, method).status for method in ("HEAD", "GET", "GET")] == [200, 303, 401]
        assert web.request(used, Cookie=web.sign_in()[0]).status == 303
    with WebDaemon(tmp_path, state_dir=web.state_dir) as web:
        assert [web.request(link).status for link in (used, spare)] == [401, 303]


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 20000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n1312d00\r\n"]
)
def test_a_strangers_upload_is_not_stored(web, framing):
    def spooled():
        files = [file for pid in web.children() for file in Path(f"/proc/{pid}/fd").iterdir()]
        with contextlib.suppress(FileNotFoundError):
            return any(
                os.readlink(file).endswith("(deleted)") and file.stat().st_size > 2**20 for file in files
            )
        return spooled()

    for authorization, is_stored in ((b"wrong", False), (web.secret.encode(), True)):
        with socket.create_connection(("127.0.0.1", web.http)) as client:
            head = (
                b"POST /api/v1/check HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %b\r\n"
                % authorization
            )
            client.sendall(head + framing + bytes(16_000_000))
            assert spooled() == is_stored
    wait_until(lambda: not spooled())


def test_a_body_that_will_be_refused_gets_its_reason(web):
    assert web.request("/api/v1/check", "POST", bytes(200_000)).status == 401
    asking = {"Content_Length": str(10**9), "Expect": "100-continue"}
    assert web.request("/api/v1/check", "POST", **asking).status == 401
    assert "limits.message_bytes" in web.api("/check", "POST", **asking).json["error"]


def test_links_run_out_and_cannot_be_prolonged(monkeypatch):
    token = secret.link_token("one")
    assert secret.is_valid_token("one", token)
    assert not any(
        secret.is_valid_token("one", bad) for bad in ("", "é", "9" + token, secret.link_token("two"))
    )
    later = time.time() + secret.LINK_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not secret.is_valid_token("one", token)


def test_forms_need_their_own_sessions_token_and_cookies_do_not_open_the_api(web):
    (cookie, token), (_, other_token) = web.sign_in(), web.sign_in()
    path = f"/quarantine/{(mail_id := web.take(message(GTUBE)))}/delete"
    assert [web.submit(path, cookie, csrf=bad).status for bad in ("", other_token)] == [403, 403]
    assert web.request(path, Cookie=cookie).status == 405
    assert web.request(f"/api/v1/quarantine/{mail_id}", "DELETE", Cookie=cookie).status == 401
    assert web.api(f"/quarantine/{mail_id}").status == 200
    assert web.submit(path, cookie, csrf=token).status == 303
    assert web.api(f"/quarantine/{mail_id}").status == 404


def test_signing_out_and_renewing_end_sessions(web):
    (first, token), (second, _) = web.sign_in(), web.sign_in()
    web.submit("/sign-out", first, csrf=token)
    assert [web.request("/", Cookie=cookie).status for cookie in (first, second)] == [401, 200]
    web.run("console", "--renew")
    assert web.request("/", Cookie=second).status == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("FILTER.example.test", 200),
        ("other.example.test", 400),
        ("[", 400),
    ],
)
def test_only_our_host_names_are_answered(web, host, status):
    assert web.api("/stats", Host=host).status == status
    assert web.request("/sign-in", Host=host).status == status
    assert web.request("/metrics", Host=host).status == 200


def test_failures_are_limited_for_each_client(web):
    def attempt(given):
        return web.request("/api/v1/stats", source="127.0.0.2", Authorization=f"Bearer {given}").status

    assert [attempt("wrong") for _ in range(MOST_FAILURES + 1)] == [401] * MOST_FAILURES + [429]
    assert attempt(web.secret) == web.request("/sign-in?token=x", source="127.0.0.2").status == 429
    assert web.api("/stats").status == 200


@pytest.mark.parametrize("path", ["/", "/sign-in", "/api/v1/stats", "/nothing"])
def test_policy_forbids_inline_and_foreign_content(web, path):
    headers = web.request(path).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("options", [["--secret"], ["--renew"], ["--http", "127.0.0.1:9"]])
def test_no_secret_is_made_up_for_the_wrong_state_directory(tmp_path, options):
    done = mailguard("console", *options, "--state-dir", tmp_path / "elsewhere", succeed=False)
    assert b"no console is known" in done.stderr and not list(tmp_path.iterdir())


def test_form_from_another_site_does_not_sign_the_user_out(web):
    answer = web.submit("/sign-out")
    assert answer.status == 401 and "Set-Cookie" not in answer.headers
