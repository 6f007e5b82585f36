"""Every route, asked by every role: for another tenant's things, and for one's own."""

import json
import re
from html import unescape
from urllib.parse import urlencode

import pytest

from mailguard.console.web.server import _application
from mailguard.services import operators
from mailguard.services.actor import RIGHTS
from tests.support.http import WebDaemon
from tests.support.site import Site
from tests.support.two_tenants import ANN, BOB, MARKER, SETTINGS, SOUTH, TEXT, arrive, fill, letter

# A new route fails the first test until it is entered here, and is then walked by the others.
NEEDS = {
    "see": """
        GET / /charts.css /history /messages/ID /unsure /disagreements /report /dmarc /outbound /rules
        GET /quarantine /senders /campaigns /campaigns/ID
        POST /quarantine/stop
        GET ~/verdicts ~/verdicts/ID ~/verdicts/ID/text ~/comparison ~/quarantine ~/campaigns ~/campaigns/ID
        GET ~/dmarc ~/stats ~/openapi.json ~/report ~/trends
        GET ~/parts ~/rules ~/senders ~/outbound ~/users ~/users/ID
    """,
    "read": """
        GET /messages/ID/frame /messages/ID/original /words /test ~/quarantine/ID ~/words
        POST /rules /test ~/check ~/rules/test ~/cutoffs/test
    """,
    "correct": """
        POST /quarantine/ID/release /quarantine/ID/delete /quarantine/selected
        POST /history/selected /campaigns/ID/judge /campaigns/ID/recall /campaigns/ID/undo
        POST /messages/ID/teach /messages/ID/forget /messages/ID/undo
        POST ~/learn ~/verdicts/ID/learn ~/verdicts/ID/forget ~/quarantine/ID/release
        POST ~/campaigns/ID/learn ~/campaigns/ID/recall
        DELETE ~/quarantine/ID ~/campaigns/ID/recall
    """,
    "configure": """
        GET /operators /audit ~/operators ~/audit
        POST /operators /outbound/resume /quarantine/ID/allow /senders ~/senders ~/outbound/resume
        POST ~/operators/ID/link ~/operators/ID/mail ~/operators/ID/tokens ~/users/ID/link
        PUT ~/operators/ID
        PATCH ~/users/ID
        DELETE ~/operators/ID ~/tokens/ID ~/senders ~/users/ID/link
    """,
}
ROUTES = {
    (method, path.replace("~", "/api/v1")): right
    for right, lines in NEEDS.items()
    for method, *paths in map(str.split, lines.strip().splitlines())
    for path in paths
}
WITHOUT_AN_ACTOR = re.compile(r"/(static/.*|sign-in.*|sign-out|healthz|metrics)")
RULE = "name: tried\nsubject: .\naction: reject"
NO_ID, NOBODY = "6b000000000000000000", "nobody@nowhere.example"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def web(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_url() if request.param == "postgresql" else None
    site = Site(tmp_path_factory.mktemp("site"), url, **SETTINGS).trained(12)
    south, north = fill(site)
    settings = SETTINGS | ({"store": {"url": url}} if url else {})
    with WebDaemon(tmp_path_factory.mktemp("web"), config=settings, state_dir=site.state) as web:
        web.site, web.south, web.north = site, south, north
        operators.add(web.administrator(), BOB, "admin", SOUTH)
        web.souths_token = operators.new_token(web.administrator(), BOB, MARKER)
        yield web


class Caller:
    def __init__(self, web, role, tenant):
        address = f"{role}@{tenant or 'site'}.example"
        operators.add(web.administrator(), address, role, tenant or None)
        self.web, self.token = web, operators.new_token(web.administrator(), address).text
        self.cookie, self.csrf = web.sign_in(address)

    def ask(self, method, path, id="", **fields):
        """The status, and the text after any redirect. Each route takes what it knows of the fields."""
        path = path.replace("ID", id)
        operation = {"/senders": "block", "/operators": "token"}.get(path, "delete")
        usual = {"label": "ham", "sender": "pest.example", "action": "block", "role": "viewer", "section": 0}
        usual |= {"operation": operation, "earlier": "null", "login": NOBODY}
        # Some of these are filters of the history, which would then have nothing to hide.
        fields = ({} if path.endswith(("/history", "/verdicts")) else usual) | fields
        if path.startswith("/api/"):
            body = RULE if "rules" in path else letter("tested", ANN) if method == "POST" else None
            if path.endswith("/audit"):
                del fields["action"]
            answer = self.web.api(f"{path[7:]}?{urlencode(fields)}", method, body, self.token)
        elif method == "GET":
            answer = self.web.request(f"{path}?{urlencode(fields | {'action': ''})}", Cookie=self.cookie)
        else:
            fields |= {"csrf": self.csrf, "id": id or NO_ID, "rule": RULE, "text": letter("tested", ANN)}
            answer = self.web.submit(path, self.cookie, **fields)
        status = answer.status
        if status == 303:
            cookie = answer.headers.get("Set-Cookie", self.cookie).partition(";")[0]
            answer = self.web.request(answer.headers["Location"], Cookie=cookie)
        return status, answer.text


def what_the_south_has(web):
    paths = ["verdicts", "quarantine", "senders", "outbound", "users", "operators", "stats", "campaigns"]
    return [web.api(f"/{path}", token=web.souths_token.text).text for path in paths]


def test_every_route_says_what_it_needs():
    found = set()
    for rule in _application().url_map.iter_rules():
        choices = re.search(r"<any\((.*)\):\w+>", rule.rule)
        paths = (
            [rule.rule.replace(choices[0], name) for name in choices[1].split(", ")]
            if choices
            else [rule.rule]
        )
        found |= {
            (method, re.sub("<.*?>", "ID", path))
            for method in rule.methods - {"HEAD", "OPTIONS"}
            for path in paths
            if not WITHOUT_AN_ACTOR.fullmatch(path)
        }
    assert found == set(ROUTES)


def test_the_markers_are_there_to_be_found(web):
    root = Caller(web, "admin", "")
    lists = [
        "/history",
        "/quarantine",
        "/senders",
        "/outbound",
        "/dmarc",
        "/report",
        "/rules",
        "/campaigns",
        "/operators",
        "/audit",
    ]
    assert [path for path in [*lists, "/api/v1/users"] if MARKER not in root.ask("GET", path)[1]] == []
    for path in ("/messages/ID", "/api/v1/verdicts/ID"):
        assert all(word in root.ask("GET", path, web.north[0])[1] for word in (MARKER, TEXT))


@pytest.mark.parametrize("role", RIGHTS)
def test_another_tenants_things_answer_as_missing_ones_do(web, role):
    north, before = Caller(web, role, "north"), what_the_south_has(web)

    def answer(method, path, name, field=""):
        status, text = north.ask(method, path, *[name] * (not field), **{field: name} if field else {})
        assert status < 500, (method, path, text)
        text = re.sub(r'name="all" value="[\d.]+"', "", text.replace(name, "NAME"))
        text = text.replace(name.replace("@", "%40"), "NAME")
        assert MARKER not in text.lower(), (method, path, name)
        return status, text

    for method, path in ROUTES:
        if "ID" in path or path.endswith("/selected"):
            subject = path.split("/")[3] if path.startswith("/api") else ""
            names = {"users": [BOB], "operators": [BOB], "tokens": [web.souths_token.id]}.get(
                subject, web.south
            )
            missing = answer(method, path, NOBODY if names == [BOB] else NO_ID[: len(names[0])])
            for name in names:
                assert answer(method, path, name) == missing, (method, path)
        elif method == "GET" and path not in ("/charts.css", "/api/v1/openapi.json"):
            if not path.endswith("/words"):  # That shows the words that it was asked about.
                assert answer(method, path, BOB, "q") == answer(method, path, NOBODY, "q"), path
            assert answer(method, path, web.south[0], "before")[0] == answer(method, path, NO_ID, "before")[0]
    for method, path, field, name, other in [
        *(
            (*route, "user", BOB, NOBODY)
            for route in ROUTES
            if re.search("senders|learn$|test$|check", route[1])
            and route[1].count("ID") == 0
            and "rules" not in route[1]
        ),
        *(("POST", path, "user", f"tenant:{SOUTH}", "tenant:none") for path in ("/senders", "/api/v1/learn")),
        *(("GET", path, "recipient", BOB, NOBODY) for path in ("/quarantine", "/api/v1/quarantine")),
        *(("POST", path, "login", BOB, NOBODY) for path in ("/outbound/resume", "/api/v1/outbound/resume")),
        *(("GET", path, "domain", f"{SOUTH}.example", "no.example") for path in ("/dmarc", "/api/v1/dmarc")),
        *(("GET", "/history", field, BOB, NOBODY) for field in ("sender", "recipient", "login")),
        ("POST", "/operators", "address", BOB, NOBODY),
    ]:
        assert answer(method, path, name, field) == answer(method, path, other, field), (method, path)
    assert what_the_south_has(web) == before
    if role != "viewer":
        [word] = json.loads(north.ask("GET", "/api/v1/words", q=f"{MARKER}body")[1])
        assert (word["spam"], word["ham"]) == (0, 0)
        assert all(MARKER not in north.ask("GET", path)[1] for path in ("/words", "/api/v1/words"))


@pytest.mark.parametrize(
    ("role", "tenant"), [*((role, "north") for role in RIGHTS), ("viewer", ""), ("helpdesk", "")]
)
def test_a_role_does_and_is_offered_only_what_it_may(web, role, tenant):
    caller, offered = Caller(web, role, tenant), set()
    shared = arrive(web.site, letter("both", ANN, BOB), ANN, BOB, status="quarantined")
    for (method, path), right in ROUTES.items():
        people = re.search("/(users|operators)/", path)
        for name in (
            ["new@north.example"]
            if people
            else [shared]
            if method != "GET" or "ID" not in path
            else web.north
        ):
            status, text = caller.ask(method, path, name)
            assert (status == 403) == (right not in RIGHTS[role]), (method, path, status)
            assert status != 500 and not (tenant and MARKER in text.lower()), (method, path)
            assert role != "viewer" or TEXT not in text, (method, path)
            if (
                status == 200
                and not path.startswith("/api")
                and not path.endswith(("frame", "original", "css"))
            ):
                assert f"{role}@" in text
                offered |= {("GET", link) for link in re.findall(r'<a [^>]*href="(/[^"?#]*)', text)}
                offered |= {("POST", link) for link in re.findall(r'formaction="([^"?]*)', text)}
                for form in re.findall(
                    r'<form [^>]*method="post"[^>]*>(?:(?!</form>).)*<button', text, re.DOTALL
                ):
                    action = re.match(r'[^>]*action="([^"?]*)', form)
                    offered.add(("POST", unescape(action[1]) if action else path))
    offered = {(method, re.sub("[0-9a-f]{20}", "ID", path)) for method, path in offered} - {
        ("POST", "/sign-out")
    }
    assert {ROUTES[route] for route in offered} == set(RIGHTS[role])


def test_a_viewer_finds_no_text_by_searching(web):
    viewer = Caller(web, "viewer", "")
    for path in ("/api/v1/verdicts", "/api/v1/quarantine"):
        assert (
            viewer.ask("GET", path, q=TEXT)[1].strip() == "[]" != viewer.ask("GET", path, q="both")[1].strip()
        )
