"""Schemathesis makes requests from the API's own description, and holds every role's answers to it."""

import random
from collections import defaultdict
from urllib.parse import quote

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from mailguard.services import operators
from mailguard.store.throttle import accounts
from mailguard.store.throttle.table import open_throttle
from tests.support.campaigns import copy
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import sample
from tests.support.stores import only_sqlite

EXAMPLES = {GenerationMode.POSITIVE: 10, GenerationMode.NEGATIVE: 3}
SEED = 1
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
ANN, BOB, SPARE = "ann@north.example", "bob@south.example", "spare@north.example"
# The weakest come first, so that each finds the mail still there.
CALLERS = [
    ("viewer", "north"),
    ("viewer", None),
    ("helpdesk", "north"),
    ("admin", "north"),
    ("helpdesk", None),
]
CONFIG = {
    "tenants": {"north": {"domains": ["north.example"]}, "south": {"domains": ["south.example"]}},
    "server": {"local_domains": ["north.example", "south.example"]},
    "rules": [{"name": "any", "size_above": 1, "lean": 0.1}],
    "console": {"url": "http://127.0.0.1"},
    "outbound": {"suspend_after_spam": 1},
}
AWKWARD = ["\0", "a\0@north.example", "%_\\'\"", "İß@bücher.example", "@", "x" * 3000]

schemathesis.serializer.alias("message/rfc822", "text/plain")


def cases_for(operation, mode):
    cases = []

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES[mode],
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        cases.append(case)

    collect()
    return cases


def make_real(case, known, chance):
    """Made-up text finds nothing. So most becomes what the site has, and some what is known to be awkward.

    Without `chance`, all becomes what the site has.
    """

    def value(name, made_up):
        if not chance:
            return known[name][0]
        return chance.choice(chance.choices([known[name], AWKWARD, [made_up]], [3, 1, 1])[0])

    for name in sorted(known.keys() & (case.query or {})):
        case.query[name] = value(name, case.query[name])
    if case.path_parameters and (text := value("id", None)):
        case.path_parameters["id"] = quote(text, safe="")
    if case.media_type:
        case.body = value(case.media_type, case.body)


def stock(web):
    """By the name of a parameter or the start of a path, what the site now has."""
    admin = web.administrator()
    with open_throttle(admin.config) as table, table.writing():
        accounts.count_spam(table, ANN, "", 1)
    operators.add(admin, SPARE, "viewer", "north")
    return {
        "quarantine": [hold(web.state_dir, ANN, BOB) for _ in range(2)],
        "tokens": [operators.new_token(admin, SPARE).id],
        "operators": [SPARE, ANN],
        "users": [ANN, BOB],
        "user": [ANN, BOB, "tenant:north"],
        "login": [ANN],
        "q": ["example"],
        "domain": ["north.example"],
        "recipient": [ANN, "@south.example"],
        "sender": ["pest@example.org", "192.0.2.0/24"],
        "tenant": ["north", "south"],
        "message/rfc822": [sample("ham", 900).decode()],
        "application/yaml": [{"name": "all", "size_above": 1, "action": "reject"}],
    }


def requests_for(operation, known, callers):
    """Everybody makes the simplest. The others go round, and the secret makes them all."""
    simplest, *others = cases_for(operation, GenerationMode.POSITIVE)
    make_real(simplest, known, None)
    yield from ((simplest, caller) for caller in callers)
    chance = random.Random(f"{SEED} {operation.label}")
    for case in others:
        make_real(case, known, chance)
    # In a URL, anything is good text.
    if any(
        parameter["schema"].get("type") != "string" for parameter in operation.definition.raw["parameters"]
    ):
        others += cases_for(operation, GenerationMode.NEGATIVE)
    for case in others:
        yield from ((case, caller) for caller in (chance.choice(callers[:-1]), callers[-1]))


@pytest.mark.slow
@only_sqlite
def test_no_request_meets_a_fault_or_an_answer_that_is_not_described(new_site, tmp_path):
    site = new_site(tmp_path / "site").trained()
    config = CONFIG | ({"store": {"url": site.url}} if site.url else {})
    failures, statuses, tokens = {}, defaultdict(set), {}
    with WebDaemon(tmp_path, config=config, state_dir=site.state) as web, requests.Session() as session:
        for role, tenant in CALLERS:
            operators.add(web.administrator(), address := f"{role}@{tenant or 'site'}.example", role, tenant)
            tokens[address] = operators.new_token(web.administrator(), address).text
        tokens["secret"] = web.secret
        copies = [web.take(copy(number), recipients=[ANN, BOB]) for number in range(3)]
        description = web.api("/openapi.json").json
        # Otherwise some requests would go without their token.
        del description["security"], description["components"]["securitySchemes"]
        for found in schemathesis.openapi.from_dict(description).get_all_operations():
            operation, known = found.ok(), stock(web)
            known["id"] = known.get(operation.path.split("/")[1], copies)
            for case, caller in requests_for(operation, known, list(tokens)):
                headers = {"Authorization": f"Bearer {tokens[caller]}"}
                answer = case.call(f"{web.url}/api/v1", session=session, headers=headers)
                statuses[operation.label].add(answer.status_code)
                try:
                    case.validate_response(answer, checks=CHECKS)
                except FailureGroup as group:
                    causes = [failure.title for failure in group.exceptions]
                    failures[operation.label] = caller, answer.request.url[:200], causes, answer.text[:200]
    assert not failures, "\n".join(map(str, failures.items()))
    # A recall needs a mail store. Every other operation was not only refused, but also done.
    never_done = {label for label, seen in statuses.items() if 200 not in seen}
    assert never_done <= {"POST /campaigns/{id}/recall", "DELETE /campaigns/{id}/recall"}
    assert not {401, 429} & set().union(*statuses.values())
