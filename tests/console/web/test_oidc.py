"""OpenID Connect, with a real provider on loopback and the console behind nginx, both with TLS."""

import base64
import hashlib
import json
import ssl
import threading
from urllib.parse import parse_qsl, urlencode

import flask
import oidc_provider_mock
import pytest
import requests
import trustme
from werkzeug.serving import make_server

from mailguard.config.console import ConsoleSettings, OidcSettings
from mailguard.services import operators
from tests.console.web.test_browser import find, sees
from tests.support.browser import chromium
from tests.support.http import WebDaemon
from tests.support.network import free_port, wait_until
from tests.support.nginx import tls_proxy

ANN = "ann@example.test"
USERS = {
    "ann": {"email": "Ann@Example.test", "email_verified": True},
    "unverified": {"email": ANN, "email_verified": False},
    "said-false": {"email": ANN, "email_verified": "false"},
    "silent": {"email": ANN},
    "stranger": {"email": "stranger@example.test", "email_verified": True},
}


class Provider:
    """`tamper` may change an answer. The mock ignores PKCE, so `verifiers` are kept to be checked."""

    def __init__(self, folder):
        self.verifiers, self.tamper, self.ca = [], None, str(folder / "ca.pem")
        (authority := trustme.CA()).cert_pem.write_to_path(self.ca)
        authority.issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        users = [oidc_provider_mock.User(sub=name, claims=claims) for name, claims in USERS.items()]
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True, user_claims=users)
        app.after_request(self._watch)
        self.server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=tls)
        self.url = f"https://127.0.0.1:{self.server.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def _watch(self, response):
        if flask.request.path == "/oauth2/token":
            self.verifiers.append(flask.request.form.get("code_verifier"))
            if self.tamper:
                response.data = json.dumps(self.tamper(response.json))
        return response

    def post(self, url, **options):
        return requests.post(url, verify=self.ca, allow_redirects=False, timeout=30, **options)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("oidc"), free_port()
    provider, public = Provider(folder), f"https://127.0.0.1:{port}"
    returning = {"redirect_uris": [f"{public}/sign-in/oidc/return"]}
    client = provider.post(f"{provider.url}/oauth2/clients", json=returning).json()
    (secret_file := folder / "client-secret").write_text(client["client_secret"])
    oidc = {"issuer": provider.url, "client_id": client["client_id"], "tls_ca": provider.ca}
    config = {"console": {"url": public, "oidc": oidc | {"client_secret_file": str(secret_file)}}}
    with WebDaemon(folder, config=config) as web, tls_proxy(folder / "nginx", port, web.url):
        web.provider, web.public, web.secret_file = provider, public, secret_file
        operators.add(web.administrator(), ANN, "helpdesk")
        yield web
        assert client["client_secret"] not in web.log
    provider.server.shutdown()


def cookie_of(answer):
    return answer.headers["Set-Cookie"].partition(";")[0]


def visit_provider(web, user="ann", **changes):
    """The console's cookie, the path that the provider sends the browser back to, and what it was asked."""
    start = web.request("/sign-in/oidc")
    url, _, query = start.headers["Location"].partition("?")
    asked = dict(parse_qsl(query))
    back = web.provider.post(f"{url}?{urlencode(asked | changes)}", data={"sub": user}).headers["Location"]
    return cookie_of(start), back.removeprefix(web.public), asked


@pytest.mark.slow
def test_in_a_browser(web):
    with chromium("--ignore-certificate-errors") as browser:
        browser.get(web.public)
        find(browser, "a.button")[0].click()
        wait_until(lambda: find(browser, "button[value=ann]"))[0].click()
        sees(browser, f"{ANN}, helpdesk")
        assert browser.current_url == f"{web.public}/" and browser.get_cookies()[0]["secure"]


def test_the_code_goes_with_its_verifier_and_works_once(web):
    cookie, back, asked = visit_provider(web)
    assert "Set-Cookie" not in web.request("/favicon.ico", Cookie=cookie).headers
    assert ANN in web.request("/history", Cookie=cookie_of(web.request(back, Cookie=cookie))).text
    challenge = base64.urlsafe_b64encode(hashlib.sha256(web.provider.verifiers[-1].encode()).digest())
    assert (asked["code_challenge_method"], asked["code_challenge"]) == (
        "S256",
        challenge.decode().rstrip("="),
    )
    assert web.request(back, Cookie=cookie).status == 401


@pytest.mark.parametrize("user", sorted(USERS.keys() - {"ann"}))
def test_only_a_verified_address_of_an_operator_gets_in(web, user):
    cookie, back, _ = visit_provider(web, user)
    answer = web.request(back, Cookie=cookie)
    assert answer.status == 401
    assert ("not an operator" if user == "stranger" else "no verified mail address") in answer.text


def test_the_address_may_come_from_userinfo(web):
    cookie, back, _ = visit_provider(web, "silent")

    def verify_meanwhile(token):
        requests.put(
            f"{web.provider.url}/users/silent", json=USERS["ann"], verify=web.provider.ca, timeout=30
        )
        return token

    web.provider.tamper = verify_meanwhile
    status, web.provider.tamper = web.request(back, Cookie=cookie).status, None
    requests.put(f"{web.provider.url}/users/silent", json=USERS["silent"], verify=web.provider.ca, timeout=30)
    assert status == 303


def test_an_answer_for_another_browser_or_another_nonce_is_refused(web):
    (_, back, _), (other_cookie, _, _) = visit_provider(web), visit_provider(web)
    assert [web.request(back, Cookie=cookie).status for cookie in ("", other_cookie)] == [401, 401]
    for change in ({"nonce": "another"}, {"state": "another"}):
        cookie, back, _ = visit_provider(web, **change)
        assert web.request(back, Cookie=cookie).status == 401


@pytest.mark.parametrize(
    "tamper",
    [
        lambda token: token | {"id_token": token["id_token"][:-12] + "A" * 12},
        lambda token: token | {"id_token": "nonsense"},
        lambda token: {"access_token": token["access_token"], "userinfo": USERS["ann"] | {"sub": "ann"}},
    ],
)
def test_an_answer_without_a_good_signature_is_refused(web, monkeypatch, tamper):
    monkeypatch.setattr(web.provider, "tamper", tamper)
    cookie, back, _ = visit_provider(web)
    assert web.request(back, Cookie=cookie).status == 401


def test_a_wrong_or_missing_client_secret_is_in_the_log_by_its_cause(web):
    right, (cookie, back, _) = web.secret_file.read_text(), visit_provider(web)
    try:
        web.secret_file.write_text("mistyped")
        assert web.request(back, Cookie=cookie).status == 401
        web.secret_file.unlink()
        assert web.request("/sign-in/oidc").status == 502
    finally:
        web.secret_file.write_text(right)
    assert "invalid_client" in web.log and "No such file" in web.log and "mistyped" not in web.log


def test_no_link_gets_around_the_provider(web):
    assert "Mail me a link" not in web.request("/").text
    web.submit("/sign-in/mail", address=ANN)
    web.api(f"/operators/{ANN}/mail", "POST")
    assert len(web.delivered()) == 1


def test_settings_that_cannot_work_or_would_leak_are_refused():
    client = {"client_id": "mailguard", "client_secret_credential": "oidc"}
    with pytest.raises(ValueError, match="in the clear"):
        OidcSettings("http://id.example.test", **client)
    with pytest.raises(ValueError, match="client_id"):
        OidcSettings("https://id.example.test")
    with pytest.raises(ValueError, match="needs url"):
        ConsoleSettings(oidc=OidcSettings("https://id.example.test", **client))
