"""OpenID Connect, with a real provider on loopback and the console behind nginx, both with TLS."""

from urllib.parse import parse_qsl, urlencode, urljoin

import pytest
import requests

from mailguard.config.console import ConsoleSettings, OidcSettings
from mailguard.services import operators
from tests.console.web.test_browser import find, sees
from tests.support.browser import chromium
from tests.support.http import WebDaemon
from tests.support.network import free_port, wait_until
from tests.support.nginx import tls_proxy
from tests.support.oidc import oidc_provider

pytestmark = pytest.mark.slow

ANN, SECRET = "ann@example.test", "the-client-secret"
SPOILT = ["bad-signature", "not-a-token", "unsigned"]
USERS = {
    **{
        name: {"email": "Ann@Example.test", "email_verified": True}
        for name in ("ann", "only-in-userinfo", *SPOILT)
    },
    "unverified": {"email": ANN, "email_verified": False},
    "said-false": {"email": ANN, "email_verified": "false"},
    "silent": {"email": ANN},
    "stranger": {"email": "stranger@example.test", "email_verified": True},
}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("oidc"), free_port()
    public = f"https://127.0.0.1:{port}"
    client = {
        "client_id": "console",
        "client_secret": SECRET,
        "redirect_uris": [f"{public}/sign-in/oidc/return"],
    }
    (secret_file := folder / "client-secret").write_text(SECRET)
    with oidc_provider(folder, client, USERS) as (issuer, ca):
        oidc = {
            "issuer": issuer,
            "client_id": "console",
            "client_secret_file": str(secret_file),
            "tls_ca": ca,
        }
        with (
            WebDaemon(folder, config={"console": {"url": public, "oidc": oidc}}) as web,
            tls_proxy(folder / "nginx", port, web.url),
        ):
            web.ca, web.public, web.secret_file = ca, public, secret_file
            operators.add(web.administrator(), ANN, "helpdesk")
            yield web
            assert SECRET not in web.log


def cookie_of(answer):
    return answer.headers["Set-Cookie"].partition(";")[0]


def visit_provider(web, user="ann", **changes):
    """The console's cookie, and the path that the provider sends the browser back to."""
    start = web.request("/sign-in/oidc")
    url, _, query = start.headers["Location"].partition("?")
    with requests.Session() as browser:
        browser.trust_env, browser.verify = False, web.ca
        for added in (f"?{urlencode(dict(parse_qsl(query)) | changes)}", f"?user={user}", ""):
            url = urljoin(
                url, browser.get(url + added, allow_redirects=False, timeout=30).headers["Location"]
            )
    assert "code=" in url
    return cookie_of(start), url.removeprefix(web.public)


def test_in_a_browser(web):
    with chromium("--ignore-certificate-errors") as browser:
        browser.get(web.public)
        find(browser, "a.button")[0].click()
        wait_until(lambda: find(browser, "#ann"))[0].click()
        sees(browser, f"{ANN}, helpdesk")
        assert browser.current_url == f"{web.public}/" and browser.get_cookies()[0]["secure"]


@pytest.mark.parametrize("user", ["ann", "only-in-userinfo"])
def test_an_answer_signs_in_once(web, user):
    cookie, back = visit_provider(web, user)
    assert "Set-Cookie" not in web.request("/favicon.ico", Cookie=cookie).headers
    assert (
        f"{ANN}</bdi>, helpdesk"
        in web.request("/history", Cookie=cookie_of(web.request(back, Cookie=cookie))).text
    )
    assert web.request(back, Cookie=cookie).status == 401


@pytest.mark.parametrize("user", ["unverified", "said-false", "silent", "stranger"])
def test_only_a_verified_address_of_an_operator_gets_in(web, user):
    cookie, back = visit_provider(web, user)
    answer = web.request(back, Cookie=cookie)
    assert answer.status == 401
    assert ("not an operator" if user == "stranger" else "no verified mail address") in answer.text


def test_an_answer_to_another_browser_or_another_question_is_refused(web):
    (_, back), (other_cookie, _) = visit_provider(web), visit_provider(web)
    assert [web.request(back, Cookie=cookie).status for cookie in ("", other_cookie)] == [401, 401]
    for name in ("nonce", "state", "code_challenge"):
        cookie, back = visit_provider(web, **{name: "A" * 43})
        assert web.request(back, Cookie=cookie).status == 401


@pytest.mark.parametrize("user", SPOILT)
def test_an_answer_without_a_good_signature_is_refused(web, user):
    cookie, back = visit_provider(web, user)
    assert web.request(back, Cookie=cookie).status == 401


def test_a_wrong_or_missing_client_secret_is_in_the_log_by_its_cause(web):
    cookie, back = visit_provider(web)
    try:
        web.secret_file.write_text("mistyped")
        assert web.request(back, Cookie=cookie).status == 401
        web.secret_file.unlink()
        assert web.request("/sign-in/oidc").status == 502
    finally:
        web.secret_file.write_text(SECRET)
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
