"""Operators at the console and the API, on two hosts that share PostgreSQL."""

import email
import email.policy
import json
import os
import re
import signal

import pytest

from mailguard.console.web.guard import MOST_FAILURES
from mailguard.records.history.database import open_history
from mailguard.records.history.kept import Kept
from mailguard.services import audit, operators
from mailguard.services.sign_in import MOST_ASKED_LINKS
from tests.support.http import WebDaemon
from tests.support.mail import message
from tests.support.network import wait_until
from tests.support.sink import Sink

URL, FORM = "https://filter.example.test", "application/x-www-form-urlencoded"
TENANTS = {"north": {"domains": ["north.example"]}}


@pytest.fixture(scope="module")
def hosts(postgres, tmp_path_factory):
    config = {"store": {"url": postgres.new_url()}, "console": {"url": URL}, "tenants": TENANTS}
    with (
        Sink() as sink,
        WebDaemon(tmp_path_factory.mktemp("one"), config=config, relay=sink.port) as web,
        WebDaemon(tmp_path_factory.mktemp("two"), config=config, relay=sink.port) as other,
    ):
        web.sink = sink
        yield web, other


@pytest.fixture
def web(hosts):
    hosts[0].sink.reset()
    return hosts[0]


def added(web, role, tenant=None):
    address = f"{role}{os.urandom(4).hex()}@north.example"
    operators.add(web.administrator(), address, role, tenant)
    return address, operators.new_token(web.administrator(), address)


def link_in(copy):
    return re.search(
        rf"{URL}(\S+)", email.message_from_bytes(copy.data, policy=email.policy.default).get_content()
    )[1]


def test_the_commands(web):
    web.run("operators", "add", "Ann@North.example", "--role", "admin", "--tenant", "north")
    printed = web.run("operators", "token", "ann@north.example", "--name", "panel")
    [token] = printed.stdout.decode().splitlines()
    assert not printed.stderr and web.api("/operators", token=token).status == 200
    listed = map(json.loads, web.run("operators", "list", "--json").stdout.splitlines())
    [[made]] = [named["tokens"] for named in listed if named["address"] == "ann@north.example"]
    web.run("operators", "revoke", made["id"])
    assert web.api("/operators", token=token).status == 401
    web.run("operators", "link", "ann@north.example", "--mail")
    assert web.request(link_in(web.sink.messages[0])).status == 200
    web.run("operators", "remove", "ann@north.example")
    assert b"not an operator" in web.run("operators", "link", "ann@north.example", succeed=False).stderr
    assert token not in web.log


def test_changes_act_at_once_on_another_host(hosts):
    web, other = hosts
    address, token = added(web, "admin")
    cookie, _ = other.sign_in(address)

    def statuses():
        return other.request("/operators", Cookie=cookie).status, other.api(
            "/operators", token=token.text
        ).status

    assert statuses() == (200, 200)
    assert web.api(f"/operators/{address}?role=viewer", "PUT").json["role"] == "viewer"
    assert statuses() == (403, 403)
    web.api(f"/tokens/{token.id}", "DELETE")
    assert statuses() == (403, 401)
    web.api(f"/operators/{address}", "DELETE")
    web.api(f"/operators/{address}?role=admin", "PUT")
    assert statuses() == (401, 401)


def test_a_link_outlives_a_scanner_and_works_once_on_any_host(hosts):
    web, other = hosts
    address, _ = added(web, "admin")
    path = web.api(f"/operators/{address}/link", "POST").json["url"].removeprefix(URL)
    for method in ("HEAD", "GET", "GET"):
        answer = web.request(path, method)
        assert answer.status == 200 and "Set-Cookie" not in answer.headers
    token = re.search(r'name="token" value="(.+?)"', answer.text)[1]
    foreign = web.request(
        "/sign-in/link", "POST", f"token={token}", Content_Type=FORM, Sec_Fetch_Site="cross-site"
    )
    assert foreign.status == 403
    assert [host.submit("/sign-in/link", token=token).status for host in (other, web)] == [303, 401]
    assert web.request(path).status == 401


def test_a_link_is_mailed_on_request_to_operators_only_and_not_without_end(web):
    (first, _), (last, _) = added(web, "viewer"), added(web, "viewer")
    assert "Mail me a link" in web.request("/").text
    asked = ["stranger@north.example", *[first] * (MOST_ASKED_LINKS + 1), last]
    answers = [web.submit("/sign-in/mail", address=address) for address in asked]
    assert len({(answer.status, answer.text) for answer in answers}) == 1
    copies = web.sink.wait_for(MOST_ASKED_LINKS + 1)
    assert [copy.rcpts for copy in copies] == [[f"RCPT TO:<{to}>".encode()] for to in asked[2:]]
    assert last in web.request(link_in(copies[-1])).text


@pytest.mark.parametrize("is_forwarded", [False, True])
def test_a_link_that_passes_the_filter_cannot_be_read_in_the_history(web, is_forwarded):
    address, _ = added(web, "admin")
    web.api(f"/operators/{address}/mail", "POST")
    [copy] = web.sink.messages
    mail_id = web.take(copy.data, recipients=["home@north.example" if is_forwarded else address])
    with open_history(web.administrator().config) as history:
        [(packed,)] = history.database.query("SELECT kept FROM verdict_texts WHERE id = ?", [mail_id])
    kept = repr(Kept.unpack(packed))
    assert "signs you in" in kept and link_in(copy)[-20:] not in kept


def test_a_dead_token_shuts_out_nobody_at_the_same_address(web):
    (_, live), (_, dead) = added(web, "admin"), added(web, "admin")
    operators.revoke_token(web.administrator(), dead.id)

    def attempt(token):
        return web.api("/operators", token=token, source="127.0.0.2").status

    assert [attempt(dead.text) for _ in range(MOST_FAILURES + 1)] == [401] * MOST_FAILURES + [429]
    assert attempt(live.text) == attempt(web.secret) == 200


def test_an_operator_may_send_a_large_message(web):
    _, token = added(web, "admin")
    assert web.api("/check", "POST", message("word\r\n" * 20_000), token=token.text).status == 200


def test_the_page_manages_a_tenants_own_operators(web):
    (address, _), (outsider, _) = added(web, "admin", "north"), added(web, "admin")
    cookie, csrf = web.sign_in(address)

    def press(operation, address="new@north.example", **fields):
        return web.submit("/operators", cookie, csrf=csrf, operation=operation, address=address, **fields)

    assert press("add", role="admin", tenant="*").status == 303
    answer = press("token", name="<b>panel")
    token = re.search(r"mgtoken_\w+", answer.text)[0]
    assert "&lt;b&gt;panel" in answer.text and "Set-Cookie" not in answer.headers
    assert {named["tenant"] for named in web.api("/operators", token=token).json} == {"north"}
    page = web.request("/operators", Cookie=cookie).text
    assert "new@north.example" in page and outsider not in page and token not in page
    assert [press(operation, outsider).status for operation in ("token", "link", "mail", "remove")] == [
        404
    ] * 4
    assert press("remove").status == 303 and web.api("/operators", token=token).status == 401


def test_the_audit_log_names_who_gave_and_used_access(web):
    address, token = added(web, "admin", "north")
    cookie, csrf = web.sign_in(address)
    web.submit("/sign-out", cookie, csrf=csrf)
    web.api(f"/operators/{address}?role=viewer&tenant=north", "PUT")
    web.api(f"/tokens/{token.id}", "DELETE")
    web.api(f"/operators/{address}", "DELETE")
    entries = audit.search(web.administrator(), audit.AuditQuery(tenant="north"))
    assert [entry.action for entry in reversed(entries) if address in str(entry)] == [
        "add-operator",
        "add-token",
        "link",
        "sign-in",
        "sign-out",
        "change-operator",
        "revoke-token",
        "remove-operator",
    ]
    assert token.text not in str(entries)


def test_a_reload_can_turn_the_secret_off_and_shut_a_tenant_out(tmp_path):
    with WebDaemon(tmp_path, config={"tenants": TENANTS}) as web:
        assert "/sign-in/" not in web.request("/").text and not list(web.state_dir.glob("operators*"))
        (root, roots), (ann, anns) = added(web, "admin"), added(web, "admin", "north")
        cookies = [web.sign_in(name)[0] for name in (None, root, ann)]
        link = web.run("console").stdout.decode().strip().removeprefix(web.url)
        web.write_config({"console": {"shared_secret": False}})
        web.process.send_signal(signal.SIGHUP)
        wait_until(lambda: web.request("/operators", Cookie=cookies[0]).status == 401)
        assert [web.request("/operators", Cookie=cookie).status for cookie in cookies] == [401, 200, 401]
        assert [web.api("/operators", token=token).status for token in (None, roots.text, anns.text)] == [
            401,
            200,
            401,
        ]
        assert web.request(link).status == web.submit("/sign-in", secret=web.secret).status == 401
        assert web.request("/api/v1/stats", Authorization="Bearer ").status == 401
        assert b"operators link" in web.run("console", succeed=False).stderr


def test_only_the_sites_operators_are_told_where_a_broken_database_is(tmp_path):
    with WebDaemon(tmp_path, config={"tenants": {"north": {"domains": ["north.example"]}}}) as web:
        actor, address = web.administrator(), "ann@north.example"
        operators.add(actor, address, "admin", "north")
        token, cookie = operators.new_token(actor, address).text, web.sign_in(address)[0]
        state = actor.config.state_dir

        def told_to_tenant():
            pages = "/", "/history", "/report", "/senders", "/dmarc", "/audit", "/campaigns", "/outbound"
            answers = [web.request(page, Cookie=cookie) for page in pages]
            answers += [web.api(path, token=token) for path in ("/verdicts", "/report", "/users")]
            assert 503 in [answer.status for answer in answers]
            return [
                path
                for path, answer in zip((*pages, 1, 2, 3), answers, strict=True)
                if str(state) in answer.text
            ]

        for name in ("history", "store", "dmarc", "throttle", "operators"):
            for file in state.glob(f"{name}.sqlite*"):
                file.unlink()
            (state / f"{name}.sqlite").mkdir()
            assert told_to_tenant() == [], name
        assert str(state) not in web.request(f"/sign-in/link?token=mglink_{'0' * 64}").text
        assert str(state) in web.api("/verdicts").text and f"{state}/dmarc.sqlite" in web.log
