"""Rules can name, and the metrics start with, whatever the checks' source says that they can find."""

import ast
import importlib
from pathlib import Path
from typing import get_args, get_type_hints

import mailguard
from mailguard.authentication.arc import ArcResult
from mailguard.authentication.dns.lists import ListResult
from mailguard.authentication.tags import DkimWord
from mailguard.core.codes import OUTCOMES
from mailguard.core.verdict import Label
from mailguard.filter.checks.check import BaseCheck
from mailguard.message.headers.other_filters import Said
from mailguard.message.mime.unread import Problem
from mailguard.store.throttle.accounts import State
from mailguard.store.throttle.greylist import Attempt

ROOT = Path(mailguard.__file__).parent
# These hand on a name and an outcome that come from elsewhere.
GO_BETWEENS = {"check.py", "dns_check.py", "upstream.py"}
LISTED = get_args(get_type_hints(ListResult)["outcome"])
WORKED_OUT = {
    "spf": ("none", "neutral", "pass", "fail", "softfail", "temperror", "permerror"),  # RFC 7208, 2.6
    "dmarc": ("none", "pass", "fail", "temperror", "permerror"),  # RFC 7489, 11.2
    "dkim": get_args(DkimWord),
    "arc": get_args(get_type_hints(ArcResult)["result"]),
    "client-list": LISTED,
    "domain-list": LISTED,
    "lists": ("allow", "deny"),
    "report": get_args(Label),
    "attachments": ("read", "picture", "picture-unread", "active", *filter(None, get_args(Problem))),
    "outbound": get_args(State),
    "greylist": (*get_args(Attempt), "error"),
    "other-filter": get_args(Said),
    # Their own helpers are given the outcome, and those calls are read.
    "reputation": (),
    "meaning": (),
    "deception": (),
    "signal": [
        node.value.value
        for node in ast.walk(ast.parse((ROOT / "message/checks/signal.py").read_text()))
        if isinstance(node, ast.Yield)
    ],
}
"""What is not spelt out where the result is made."""


def outcomes_in(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT.parent).with_suffix("").parts))
    own = [one for one in vars(module).values() if getattr(one, "__module__", "") == module.__name__]
    check = next((one for one in own if isinstance(one, type) and issubclass(one, BaseCheck)), None)
    for call in filter(lambda node: isinstance(node, ast.Call), ast.walk(ast.parse(path.read_text()))):
        called = ast.unparse(call.func)
        if called in ("CheckResult", "noted_result", "list_results"):
            name, outcome = eval(ast.unparse(call.args[0]), vars(module), {"self": check}), call.args[1]
        elif called == "sign":
            name, outcome = "deception", call.args[0]
        elif called in ("_result", "Answer.none"):
            name, outcome = check.name if check else "meaning", call.args[0]
        else:
            continue
        for one in (outcome.body, outcome.orelse) if isinstance(outcome, ast.IfExp) else (outcome,):
            yield from (
                (name, word) for word in ([one.value] if isinstance(one, ast.Constant) else WORKED_OUT[name])
            )


def test_the_list_of_outcomes_is_what_the_checks_can_find():
    paths = [
        *(ROOT / "filter/checks").rglob("*.py"),
        *(ROOT / "message/checks").glob("*.py"),
        ROOT / "filter/second_opinion.py",
    ]
    found = {pair for path in paths if path.name not in GO_BETWEENS for pair in outcomes_in(path)}
    listed = {(name, outcome) for name, outcomes in OUTCOMES.items() for outcome in outcomes}
    assert found - listed == set()
    # Another server's Authentication-Results may have any of the words for any of these.
    # Each sign has a test of its own.
    assert {name for name, _ in listed - found} <= {"spf", "dkim", "dmarc", "arc", "deception"}
