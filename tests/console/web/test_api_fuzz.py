"""Schemathesis makes requests from the API's own description, and holds every role's answers to it."""

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from mailguard.services import operators
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import sample
from tests.support.stores import only_sqlite

EXAMPLES = {GenerationMode.POSITIVE: 6, GenerationMode.NEGATIVE: 2}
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
}
AWKWARD = ["\0", "a\0@north.example", "%_\\'\"", "İß@bücher.example", "@", "x" * 3000]

schemathesis.serializer.alias("message/rfc822", "text/plain")


def with_known_values(description, known):
    """Made-up ids find nothing, so half of all text is what the site has, or what is known to be awkward."""
    for methods in description["paths"].values():
        for operation in methods.values():
            bodies = operation.get("requestBody", {}).get("content", {})
            for name, part in [*((part["name"], part) for part in operation["parameters"]), *bodies.items()]:
                if part["schema"].get("type") == "string":
                    choices = [{"enum": known[name]}] if name in known else []
                    part["schema"] = {"anyOf": [*choices, {"enum": AWKWARD}, part["schema"]]}
    return description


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


@pytest.mark.slow
@only_sqlite
def test_no_request_meets_a_fault_or_an_answer_that_is_not_described(new_site, tmp_path):
    site = new_site(tmp_path / "site").trained()
    config = CONFIG | ({"store": {"url": site.url}} if site.url else {})
    with (
        WebDaemon(tmp_path / "web", config=config, state_dir=site.state) as web,
        requests.Session() as session,
    ):
        admin, tokens = web.administrator(), {}
        for role, tenant in CALLERS:
            operators.add(admin, address := f"{role}@{tenant or 'site'}.example", role, tenant)
            tokens[address] = operators.new_token(admin, address).text
        tokens["secret"] = web.secret
        operators.add(admin, SPARE, "viewer", "north")
        mail = [web.take(sample("spam", 900), recipients=[ANN, BOB])]
        known = {
            "user": [ANN, BOB],
            "recipient": [ANN, "@south.example"],
            "sender": ["pest@example.org", "192.0.2.0/24"],
            "tenant": ["north", "south"],
            "message/rfc822": [sample("ham", 900).decode()],
            "application/yaml": [{"name": "all", "size_above": 1, "action": "reject"}],
        }
        ids = {
            "verdicts": mail,
            "campaigns": mail,
            "quarantine": [hold(site.state, ANN, BOB) for _ in range(3)],
            "users": [ANN, BOB],
            "operators": [SPARE],
        }
        failures, statuses = {}, set()
        description = web.api("/openapi.json").json
        # Otherwise some requests would go without their token.
        del description["security"], description["components"]["securitySchemes"]
        for path, methods in description["paths"].items():
            theirs = {"id": ids[kind]} if (kind := path.split("/")[1]) in ids else {}
            with_known_values({"paths": {path: methods}}, known | theirs)
        schema = schemathesis.openapi.from_dict(description)
        for operation in (found.ok() for found in schema.get_all_operations()):
            takes_input = bool(operation.query or operation.path_parameters)
            modes = list(EXAMPLES) if takes_input else [GenerationMode.POSITIVE]
            for number, case in enumerate(case for mode in modes for case in cases_for(operation, mode)):
                # The first is the simplest, and everybody makes it. The others go round.
                named = list(tokens)[:-1]
                for caller in [named[number % len(named)], "secret"] if number else tokens:
                    headers = {"Authorization": f"Bearer {tokens[caller]}"}
                    answer = case.call(f"{web.url}/api/v1", session=session, headers=headers)
                    statuses.add(answer.status_code)
                    try:
                        case.validate_response(answer, checks=CHECKS)
                    except FailureGroup as group:
                        causes = [failure.title for failure in group.exceptions]
                        failures[operation.label] = (
                            caller,
                            answer.request.url[:200],
                            causes,
                            answer.text[:200],
                        )
        assert not failures, "\n".join(map(str, failures.items()))
        assert {200, 400, 403, 404} <= statuses and not statuses & {401, 429}
